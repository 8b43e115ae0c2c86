/* The memory that the MPS2 AN386 (Cortex-M4) and the MPS3 AN547 (Cortex-M55) have in common. */
MEMORY {
  CODE (rx) : ORIGIN = 0, LENGTH = 512K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > CODE
  .ARM.exidx : { *(.ARM.exidx*) } > CODE
  .data : ALIGN(8) { data_start = .; *(.data*) data_end = .; } > RAM AT > CODE
  data_image = LOADADDR(.data);
  /* The C library knows the start of the heap as `end`. */
  .bss : ALIGN(8) { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); end = .; } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
  heap_end = stack_top - 32K;
  ASSERT(end <= heap_end, "no room is left for the stack")
}
