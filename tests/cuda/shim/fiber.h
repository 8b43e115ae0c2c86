// Fibers that take turns on one thread, and tell AddressSanitizer of each change of stack.
#pragma once

#include <sanitizer/common_interface_defs.h>

#include <cstddef>
#include <cstdlib>

// Saves the callee-saved registers on this stack, stores its pointer, and resumes the other.
extern "C" void shim_switch_stack(void **from, void *to);

#if defined(__x86_64__)
constexpr int FRAME_WORDS = 8, RETURN_WORD = 6;
asm(R"(
  .pushsection .text
shim_switch_stack:
  .irp name, rbx, rbp, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbp, rbx
  pop %\name
  .endr
  ret
  .popsection
)");
#elif defined(__aarch64__)
constexpr int FRAME_WORDS = 20, RETURN_WORD = 0;
asm(R"(
  .pushsection .text
  .macro each_saved op
  .set shim_offset, 0
  .irp name, x30, x29, x28, x27, x26, x25, x24, x23, x22, x21, x20, x19, d8, d9, d10, d11, d12, d13, d14, d15
  \op \name, [sp, shim_offset]
  .set shim_offset, shim_offset + 8
  .endr
  .endm
shim_switch_stack:
  sub sp, sp, 160
  each_saved str
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  each_saved ldr
  add sp, sp, 160
  ret
  .popsection
)");
#endif

class Fiber {
public:
  Fiber() = default; // the thread's own stack, whose bounds the first switch reveals

  // `body` must call `arrived` first, and never return.
  explicit Fiber(void (*body)()) : bottom(std::aligned_alloc(64, STACK_SIZE)), size(STACK_SIZE) {
    void **frame = static_cast<void **>(const_cast<void *>(bottom)) + size / sizeof(void *);
    frame -= FRAME_WORDS;
    for (int i = 0; i < FRAME_WORDS; ++i) frame[i] = nullptr;
    frame[RETURN_WORD] = reinterpret_cast<void *>(body);
    stack_pointer = frame;
  }

  void switch_to(Fiber &next) {
    void *fake_stack;
    previous = this;
    __sanitizer_start_switch_fiber(&fake_stack, next.bottom, next.size);
    shim_switch_stack(&stack_pointer, next.stack_pointer);
    arrived(fake_stack);
  }

  static void arrived(void *fake_stack = nullptr) {
    __sanitizer_finish_switch_fiber(fake_stack, &previous->bottom, &previous->size);
  }

private:
  static constexpr size_t STACK_SIZE = 32 << 10;
  static inline Fiber *previous;

  const void *bottom = nullptr;
  size_t size = 0;
  void *stack_pointer = nullptr;
};
