// A STAND-IN for the driver's PTX compiler, which is built beside kernel_driver.c. It is never installed.
//
// The machine code that it gives is the PTX itself, except that the real ptxas assembles the routines of
// patched code. These variables change that:
//
//   MISHAP       "crash", "refuse", "hang", "sleep", "hoard" or "killed": what happens if a function with
//                "fragile" in its name has checks. With "retry", it is refused unless the calls are standard.
//   PTXAS        The real ptxas is run too, and its verdict and messages count. Of PTX without checks, so
//   does
//                its machine code.
//   ASSEMBLIES   A file that gets a line for each run: the process's number, and the options.
//   GATE         A file for which it waits first, if the PTX has checks.
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COMPILATION_FAILURE = 3, OUT_OF_MEMORY = 5, MOST_BYTES = 1 << 20 };

static const char *ptx, *code;
static size_t code_bytes;
static char messages[MOST_BYTES];

int nvPTXCompilerCreate(void **handle, size_t bytes, const char *text) {
  *handle = &ptx;
  ptx = code = text;
  code_bytes = bytes;
  return 0;
}

static bool has_fragile_checks(void) {
  for (const char *name = strstr(ptx, "fragile"); name; name = strstr(name + 1, "fragile")) {
    const char *header = name;
    while (header > ptx && header[-1] != '\n') header--;
    if (*header != '.') continue;
    const char *check = strstr(name, "__gputally_check");
    const char *next = strstr(name, ".entry");
    if (check && (!next || check < next)) return true;
  }
  return false;
}

static int meet_with(const char *mishap) {
  if (!strcmp(mishap, "crash")) *(volatile int *)NULL = 0; // NOLINT(clang-analyzer-core.NullDereference)
  if (!strcmp(mishap, "killed")) raise(SIGKILL);
  while (!strcmp(mishap, "hang")) continue;
  while (!strcmp(mishap, "sleep")) pause();
  if (!strcmp(mishap, "hoard")) {
    static void *volatile hoard;
    hoard = malloc(1L << 30);
    return hoard ? 0 : OUT_OF_MEMORY;
  }
  if (!strcmp(mishap, "retry") && strstr(ptx, "_calls[")) return 0;
  snprintf(messages, sizeof messages,
           "ptxas application ptx input, line 7; error   : Too fragile\nptxas fatal");
  return COMPILATION_FAILURE;
}

static size_t take_file(const char *path, char *content) {
  FILE *file = fopen(path, "r");
  if (!file) return 0;
  size_t bytes = fread(content, 1, MOST_BYTES - 1, file);
  fclose(file);
  unlink(path);
  return bytes;
}

static bool has_checks(void) { return strstr(ptx, "// gputally manifest"); }
static bool is_routines(void) { return strstr(ptx, "__gputally") && !has_checks(); }

static int run_ptxas(const char *options) {
  char input[32], output[32], log[32], command[2048];
  snprintf(input, sizeof input, "%d.ptx", getpid());
  snprintf(output, sizeof output, "%d.cubin", getpid());
  snprintf(log, sizeof log, "%d.log", getpid());
  FILE *file = fopen(input, "w");
  fputs(ptx, file);
  fclose(file);
  snprintf(command, sizeof command, "ptxas %s %s -o %s 2>%s", options, input, output, log);
  int status = system(command); // NOLINT(cert-env33-c)
  unlink(input);
  take_file(log, messages);
  static char cubin[MOST_BYTES];
  size_t cubin_bytes = take_file(output, cubin);
  if (!has_checks()) {
    code = cubin;
    code_bytes = cubin_bytes;
  }
  return status ? COMPILATION_FAILURE : 0;
}

int nvPTXCompilerCompile(void *handle, int count, const char **options) {
  (void)handle;
  char joined[1024] = "";
  for (int i = 0; i < count; i++)
    snprintf(joined + strlen(joined), sizeof joined - strlen(joined), " %s", options[i]);
  if (is_routines()) return run_ptxas(joined);
  FILE *journal = getenv("ASSEMBLIES") ? fopen(getenv("ASSEMBLIES"), "a") : NULL;
  if (journal) {
    fprintf(journal, "%d %s%s\n", getpid(), strstr(ptx, "__gputally") ? "checked" : "original", joined);
    fclose(journal);
  }
  puts("noise");
  fputs("noise\n", stderr);
  fflush(NULL);
  const char *gate = getenv("GATE");
  while (gate && strstr(ptx, "__gputally") && access(gate, F_OK)) usleep(10 * 1000);
  const char *mishap = getenv("MISHAP");
  if (mishap && has_fragile_checks()) return meet_with(mishap);
  return getenv("PTXAS") ? run_ptxas(joined) : 0;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define GETTERS(name, content, length)                                                                       \
  int nvPTXCompilerGet##name##Size(void *handle, size_t *bytes) {                                            \
    (void)handle;                                                                                            \
    *bytes = length;                                                                                         \
    return 0;                                                                                                \
  }                                                                                                          \
  int nvPTXCompilerGet##name(void *handle, char *buffer) {                                                   \
    (void)handle;                                                                                            \
    memcpy(buffer, content, length);                                                                         \
    return 0;                                                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)
GETTERS(CompiledProgram, code, code_bytes)
GETTERS(ErrorLog, messages, strlen(messages) + 1)
GETTERS(InfoLog, messages, strlen(messages) + 1)
