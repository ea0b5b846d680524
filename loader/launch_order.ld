SECTIONS { .rodata : { *(.rodata .rodata.*) } .text.launch : { *(.text) } } INSERT BEFORE .init;
