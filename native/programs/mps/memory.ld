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
  .bss : ALIGN(8) { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
  heap_end = stack_top - 32K;
  ASSERT(bss_end <= heap_end, "no room is left for the stack")
}
