/* Arm's MPS2 board with the AN385 image: a Cortex-M3 with 4 MiB each for code and data. */
MEMORY
{
    flash (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}

ENTRY(reset)

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .data : { data_start = .; *(.data .data.*) data_end = .; } > ram AT > flash
    .bss : { bss_start = .; *(.bss .bss.* COMMON) bss_end = .; } > ram

    data_in_flash = LOADADDR(.data);
    end = ALIGN(bss_end, 8); /* where newlib starts the heap that printf uses */
    stack_top = ORIGIN(ram) + LENGTH(ram);
}
