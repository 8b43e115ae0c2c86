/* A QEMU plugin that prints how many instructions the first thread has executed: at each system
 * call whose first argument is MARK, and at exit. Debian ships no header for QEMU's plugin
 * interface, so the few functions used are declared here. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#define MARK 0x5eed5eed

typedef uint64_t plugin_id;
typedef void on_call_fn(plugin_id, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                        uint64_t, uint64_t, uint64_t, uint64_t);
size_t qemu_plugin_tb_n_insns(const void *block);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_syscall_cb(plugin_id, on_call_fn *);
void qemu_plugin_register_atexit_cb(plugin_id, void (*)(plugin_id, void *), void *);

int qemu_plugin_version = 1;
static uint64_t executed;

static void on_execute(unsigned thread, void *instructions) {
  if (thread == 0) executed += (uintptr_t)instructions;
}

static void on_translate(plugin_id id, void *block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, on_execute, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void report(plugin_id id, void *unused) {
  fprintf(stderr, "executed %" PRIu64 "\n", executed);
}

static void on_call(plugin_id id, unsigned thread, int64_t number, uint64_t a1, uint64_t a2,
                    uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7, uint64_t a8) {
  if (a1 == MARK) report(id, NULL);
}

int qemu_plugin_install(plugin_id id, const void *info, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
  qemu_plugin_register_vcpu_syscall_cb(id, on_call);
  qemu_plugin_register_atexit_cb(id, report, NULL);
  return 0;
}
