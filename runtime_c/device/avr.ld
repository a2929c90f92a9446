/* One function on an emulated AVR, with no size limit, so that an overflow can be measured.
 * The emulator puts its calling loop below .text, loads .data and clears .bss itself. */
SECTIONS
{
    /* Tables come first: pgm_read_* reaches only the first 64 KiB. */
    .text 24 : { *(.progmem*) . = ALIGN(2); *(.trampolines*) *(.text .text.* .fini*) }
    . = 0x800000 + ram_start;
    .data : { *(.data .data.* .rodata .rodata.*) }
    .bss : { *(.bss .bss.* COMMON) }
    /DISCARD/ : { *(.init*) }
}

/* Defined here so that the library's start-up loops stay out. */
__do_copy_data = 0;
__do_clear_bss = 0;
