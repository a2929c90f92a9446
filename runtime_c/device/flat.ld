/* One function on an emulated 32-bit core. The emulator loads .data and clears .bss itself. */
SECTIONS
{
    .text 0x08000000 : { *(.text .text.* .rodata .rodata.* .srodata .srodata.*) }
    . = ram_start;
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : { *(.bss .bss.* .sbss .sbss.* COMMON) }
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame*) }
}
