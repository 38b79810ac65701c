#include "inject/kernels/host/assembler.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/assembler_protocol.h"
#include "inject/kernels/host/driver.h"
#include "inject/kernels/host/hidden_processes.h"
#include "inject/kernels/host/workers.h"
#include "inject/kernels/shadow/range.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMPILER_FILE_NAME "libnvidia-ptxjitcompiler.so.1"

enum { FIRST_DRIVER_THAT_SPLITS = 12090 };
enum { MEGABYTE = 1 << 20, LEAST_SECONDS = 60, SECONDS_FOR_A_MEGABYTE = 30, USUAL_MEGABYTES = 16384 };
// The room for the machine code is only reserved, and costs nothing until it is used.
enum { LEAST_ROOM_FOR_CODE = 256 * MEGABYTE, ROOM_FOR_A_BYTE_OF_PTX = 8 };

// The assembler lies beside the checker.
static char assembler_path[PATH_MAX];

__attribute__((constructor)) static void find_assembler(void) {
  Dl_info own;
  if (!dladdr(assembler_path, &own)) return;
  const char *checker = own.dli_fname;
  int folder_length = (int)(text_file_name(checker) - checker);
  snprintf(assembler_path, sizeof assembler_path, "%.*s" ASSEMBLER_FILE_NAME, folder_length, checker);
}

static int look_beside_driver(struct dl_phdr_info *library, size_t size, void *found) {
  (void)size;
  const char *name = text_file_name(library->dlpi_name);
  if (!text_starts_with(name, "libcuda.so")) return 0;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s" COMPILER_FILE_NAME, (int)(name - library->dlpi_name),
           library->dlpi_name);
  return realpath(path, found) != NULL;
}

// A machine may have two drivers, so the compiler is the one beside the loaded driver. If there is none, the
// loader searches for it, as it does for the driver.
static void find_compiler(char path[PATH_MAX]) {
  if (!dl_iterate_phdr(look_beside_driver, path)) snprintf(path, PATH_MAX, COMPILER_FILE_NAME);
}

// The real name of the compiler's file has the driver's full version.
struct digest assembler_identity(void) {
  char compiler[PATH_MAX];
  find_compiler(compiler);
  struct stat status;
  if (stat(compiler, &status)) status.st_size = 0;
  const struct control *control = recorder->control();
  char *text =
      text_format("%d %s %lld %u %u", driver_version(), text_file_name(compiler), (long long)status.st_size,
                  control->assembler_seconds, control->assembler_megabytes);
  struct digest identity = digest_of_text(text, NULL);
  free(text);
  return identity;
}

unsigned long assembler_time_limit(size_t ptx_bytes) {
  uint32_t chosen = recorder->control()->assembler_seconds;
  return chosen ? chosen : LEAST_SECONDS + ptx_bytes * SECONDS_FOR_A_MEGABYTE / MEGABYTE;
}

static unsigned long memory_limit(void) {
  uint32_t chosen = recorder->control()->assembler_megabytes;
  return chosen ? chosen : USUAL_MEGABYTES;
}

// PTX for sm_90a or sm_100f can be assembled only for a target with the same letter.
static const char *target_letter(struct slice ptx) {
  static const char directive[] = ".target";
  const char *end = ptx.text + ptx.length;
  for (const char *at = ptx.text; (at = memmem(at, (size_t)(end - at), directive, strlen(directive))); at++) {
    char letter = '\0';
    struct phrase line;
    snprintf(line.text, sizeof line.text, "%.*s", (int)least_of((uint64_t)(end - at), sizeof line.text), at);
    if (sscanf(line.text, ".target sm_%*[0-9]%c", &letter) != 1) continue;
    if (letter == 'a') return "a";
    return letter == 'f' ? "f" : "";
  }
  return "";
}

struct command {
  LIST(char *) words; // up to a NULL
};

static struct command command_for(const struct assembly *assembly, const char *compiler) {
  struct command command = {0};
  *LIST_ADD(command.words) = text_copy(assembler_path);
  *LIST_ADD(command.words) = text_copy(compiler);
  *LIST_ADD(command.words) = text_format("%lu", assembler_time_limit(assembly->ptx.length));
  *LIST_ADD(command.words) = text_format("%lu", memory_limit());
  *LIST_ADD(command.words) =
      text_format("--gpu-name=sm_%u%s", assembly->architecture, target_letter(assembly->ptx));
  *LIST_ADD(command.words) = text_copy("--verbose");
  if (assembly->is_to_be_linked) *LIST_ADD(command.words) = text_copy("--compile-only");
  if (driver_version() >= FIRST_DRIVER_THAT_SPLITS)
    *LIST_ADD(command.words) = text_format("--split-compile=%zu", workers_usable_cores());
  for (const char *rest = assembly->options; *(rest += strspn(rest, " "));) {
    size_t length = strcspn(rest, " ");
    *LIST_ADD(command.words) = text_format("%.*s", (int)length, rest);
    rest += length;
  }
  *LIST_ADD(command.words) = NULL;
  return command;
}

static void command_free(struct command *command) {
  LIST_EACH (word, command->words) free(*word);
  free(command->words.items);
}

// Takes over `why`.
static void fail(struct assembly *assembly, enum assembly_outcome outcome, char *why) {
  assembly->outcome = outcome;
  assembly->failure = why;
}

static void fail_for_memory(struct assembly *assembly) {
  fail(assembly, ASSEMBLY_LACKED_MEMORY,
       text_format("the assembler ran out of memory (its limit, " ASSEMBLER_MEMORY_VARIABLE ", is %lu)",
                   memory_limit()));
}

static void fail_for_time(struct assembly *assembly, enum assembly_outcome outcome) {
  fail(assembly, outcome,
       text_format("the assembler ran out of time (its limit, " ASSEMBLER_TIME_VARIABLE ", is %lu)",
                   assembler_time_limit(assembly->ptx.length)));
}

static void fail_by_signal(struct assembly *assembly, int signal_number) {
  if (signal_number == SIGKILL)
    fail_for_memory(assembly);
  else if (signal_number == SIGXCPU)
    fail_for_time(assembly, ASSEMBLY_TIMED_OUT);
  else if (signal_number == SIGALRM)
    fail_for_time(assembly, ASSEMBLY_WAS_STARVED);
  else
    fail(assembly, ASSEMBLY_CRASHED, text_format("the assembler crashed (%s)", strsignal(signal_number)));
}

// A message reads "ptxas FILE, line 7; error   : What is wrong". That line is not one of the user's.
static char *first_complaint(const char *messages) {
  const char *start = strstr(messages, "error   : ");
  if (!start) start = strstr(messages, "fatal   : ");
  start = start ? start + strlen("error   : ") : messages;
  return text_format("the assembler refused it: %.*s", (int)strcspn(start, "\n"), start);
}

// False if the reply is not whole.
static bool read_reply(struct assembly *assembly, struct slice output) {
  struct assembler_reply reply;
  if (output.length < sizeof reply) return false;
  memcpy(&reply, output.text, sizeof reply);
  if (output.length - sizeof reply != reply.code_bytes + reply.message_bytes) return false;
  const char *code = output.text + sizeof reply;
  char *messages = text_format("%.*s", (int)reply.message_bytes, code + reply.code_bytes);
  switch (reply.status) {
  case ASSEMBLER_SUCCEEDED:
    assembly->cubin = (struct unit_code){memory_zeroed(reply.code_bytes + 1), reply.code_bytes};
    memcpy(assembly->cubin.bytes, code, reply.code_bytes);
    assembly->remarks = messages;
    return true;
  case ASSEMBLER_LACKED_MEMORY: fail_for_memory(assembly); break;
  case ASSEMBLER_LACKED_LIBRARY:
    fail(assembly, ASSEMBLY_NOT_RUN, text_format("the driver's PTX compiler cannot be used: %s", messages));
    break;
  default: fail(assembly, ASSEMBLY_REFUSED, first_complaint(messages)); break;
  }
  free(messages);
  return true;
}

static void take_outcome(struct assembly *assembly, const struct hidden_process *process) {
  if (process->start_error)
    fail(assembly, ASSEMBLY_NOT_RUN,
         text_format(ASSEMBLER_FILE_NAME " could not be run: %s", strerror(process->start_error)));
  else if (WIFSIGNALED(process->status))
    fail_by_signal(assembly, WTERMSIG(process->status));
  else if (!read_reply(assembly, process->output))
    fail(assembly, ASSEMBLY_NOT_RUN,
         text_format(ASSEMBLER_FILE_NAME " gave no result (status %d)", WEXITSTATUS(process->status)));
}

void assembler_run(struct assembly *assemblies, size_t count) {
  if (!count) return;
  char compiler[PATH_MAX];
  find_compiler(compiler);
  struct command *commands = memory_zeroed(count * sizeof *commands);
  struct hidden_process *processes = memory_zeroed(count * sizeof *processes);
  for (size_t i = 0; i < count; i++) {
    commands[i] = command_for(&assemblies[i], compiler);
    processes[i].arguments = commands[i].words.items;
    processes[i].input = assemblies[i].ptx;
    processes[i].most_output = LEAST_ROOM_FOR_CODE + ROOM_FOR_A_BYTE_OF_PTX * assemblies[i].ptx.length;
  }
  uint64_t start = clock_steady();
  hidden_processes_run(processes, count, workers_usable_cores());
  recorder->log("kernel checker: ran the assembler on %s, for %s", text_count(count, "text").text,
                text_duration(clock_steady() - start).text);
  for (size_t i = 0; i < count; i++) {
    take_outcome(&assemblies[i], &processes[i]);
    hidden_process_free(&processes[i]);
    command_free(&commands[i]);
  }
  free(processes);
  free(commands);
}

void assembly_free(struct assembly *assembly) {
  free(assembly->cubin.bytes);
  free(assembly->remarks);
  free(assembly->failure);
}
