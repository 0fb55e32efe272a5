/* Preloaded into Python, this makes the CPU seem to have AVX2 and nothing later.
   ONNX Runtime has no setting for that. So Linux is asked to trap the process's own CPUID
   instructions, and each is answered with those features left out. */

#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code != SI_KERNEL || memcmp((void *)registers[REG_RIP], "\x0f\xa2", 2)) {
        signal(number, SIG_DFL); /* a real fault, which now happens again */
        return;
    }
    unsigned leaf = registers[REG_RAX], part = registers[REG_RCX], a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, part, a, b, c, d);
    allow_cpuid(0);
    if (leaf == 7 && part == 0) b &= ~0xdc230000, c &= ~0x5842, d &= ~0x03c0010c; /* AVX-512, AMX */
    if (leaf == 7 && part == 1) {
        a &= ~0xa00030; /* AVX-VNNI, AVX-512's bfloat16, AMX-FP16, AVX-IFMA */
        d &= ~0x80430;  /* AVX-VNNI-INT8, AVX-NE-CONVERT, AVX-VNNI-INT16, AVX10 */
    }
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void begin(void) {
    /* A compiler that a peer starts has a handler of its own for this signal. */
    if (strncmp(program_invocation_short_name, "python", 6)) return;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (allow_cpuid(0)) {
        perror("this CPU or kernel cannot hide AVX-512");
        _exit(1);
    }
}
