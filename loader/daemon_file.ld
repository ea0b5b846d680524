/* The built-in daemon goes last, in a segment of its own that a launch never touches. */
SECTIONS { .daemon ALIGN(65536) : { KEEP(*(.daemon)) } } INSERT AFTER .bss;
