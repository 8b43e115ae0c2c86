/* A QEMU plugin that prints how many instructions the first thread has executed: at each system
 * call whose first argument is MARK, and at exit. Before each count come the busiest blocks since
 * the last, with their machine code. Debian ships no header for QEMU's plugin interface, so the few
 * functions used are declared here. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARK 0x5eed5eed

typedef uint64_t plugin_id;
typedef void on_call_fn(plugin_id, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                        uint64_t, uint64_t, uint64_t, uint64_t);
size_t qemu_plugin_tb_n_insns(const void *code);
const void *qemu_plugin_tb_get_insn(const void *code, size_t index);
size_t qemu_plugin_insn_size(const void *instruction);
const uint8_t *qemu_plugin_insn_haddr(const void *instruction);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *code, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_syscall_cb(plugin_id, on_call_fn *);
void qemu_plugin_register_atexit_cb(plugin_id, void (*)(plugin_id, void *), void *);

typedef struct block {
  uint64_t instructions, runs;
  struct block *next;
  const uint8_t *code;
  size_t bytes;
} block;

int qemu_plugin_version = 1;
static uint64_t executed, reported;
static block *blocks;

static void on_execute(unsigned thread, void *data) {
  block *b = data;
  if (thread != 0) return;
  executed += b->instructions;
  b->runs++;
}

static void on_translate(plugin_id id, void *code) {
  block *b = malloc(sizeof *b);
  *b = (block){qemu_plugin_tb_n_insns(code), 0, blocks,
               qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(code, 0))};
  for (size_t i = 0; b->code && i < b->instructions; i++)
    b->bytes += qemu_plugin_insn_size(qemu_plugin_tb_get_insn(code, i));
  b->code = memcpy(malloc(b->bytes), b->code, b->bytes); /* the guest may unload it */
  blocks = b;
  qemu_plugin_register_vcpu_tb_exec_cb(code, on_execute, 0, b);
}

static void report(void) {
  for (block *b = blocks; b; b->runs = 0, b = b->next) {
    if (b->runs * b->instructions <= (executed - reported) / 1000) continue;
    char *hex = calloc(2 * b->bytes + 1, 1);
    for (size_t i = 0; i < b->bytes; i++) sprintf(hex + 2 * i, "%02x", b->code[i]);
    fprintf(stderr, "block %" PRIu64 " %s\n", b->runs, hex);
    free(hex);
  }
  fprintf(stderr, "executed %" PRIu64 "\n", reported = executed);
}

static void on_exit_of_guest(plugin_id id, void *unused) { report(); }

static void on_call(plugin_id id, unsigned thread, int64_t number, uint64_t a1, uint64_t a2,
                    uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7, uint64_t a8) {
  if (a1 == MARK) report();
}

int qemu_plugin_install(plugin_id id, const void *info, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
  qemu_plugin_register_vcpu_syscall_cb(id, on_call);
  qemu_plugin_register_atexit_cb(id, on_exit_of_guest, NULL);
  return 0;
}
