// Starts a program in the named way, with an environment of only KEPT=yes and the further arguments, and
// gives its exit status. usage: start_child WAY PROGRAM ARGUMENT [NAME=VALUE...]
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *way;
static char *program, *arguments[3], **environment;

static int is(const char *name) { return !strcmp(way, name); }

static int await(pid_t child) {
  int status;
  waitpid(child, &status, 0);
  return WEXITSTATUS(status);
}

static void replace(void) {
  int (*at)(int, const char *, char **, char **, int) = dlsym(RTLD_DEFAULT, "execveat");
  if (is("execve")) execve(program, arguments, environment);
  if (is("execle")) execle(program, program, arguments[1], NULL, environment);
  if (is("execvpe")) execvpe(program, arguments, environment);
  if (is("fexecve")) fexecve(open(program, O_RDONLY), arguments, environment);
  if (is("execveat")) at(open("/", O_PATH), program + 1, arguments, environment, 0);
  if (is("execveat_empty")) at(open(program, O_PATH), "", arguments, environment, AT_EMPTY_PATH);
  if (is("execve_null")) execve(program, arguments, NULL);
  environ = environment;
  if (is("execv")) execv(program, arguments);
  if (is("execvp")) execvp(program, arguments);
  if (is("execl")) execl(program, program, arguments[1], NULL);
  if (is("execlp")) execlp(program, program, arguments[1], NULL);
}

static int through_vfork(void) {
  pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (!child) _exit(execve(program, arguments, environment));
  return await(child);
}

static long mapped_pages(void) {
  char text[64] = "";
  int file = open("/proc/self/statm", O_RDONLY);
  if (read(file, text, sizeof text - 1) < 0) abort();
  close(file);
  return atol(text);
}

// What a vfork child maps stays in its parent.
static int vfork_often(void) {
  through_vfork();
  long before = mapped_pages();
  for (int i = 0; i < 20; i++) through_vfork();
  return mapped_pages() != before;
}

static int through_shell(void) {
  char command[8192];
  snprintf(command, sizeof command, "LD_PRELOAD=$LD_PRELOAD '%s' '%s'", program, arguments[1]);
  environ = environment;
  if (is("system")) return WEXITSTATUS(system(command));
  FILE *output = popen(command, "r");
  for (int letter; (letter = getc(output)) != EOF;) putchar(letter);
  return WEXITSTATUS(pclose(output));
}

int main(int argc, char **argv) {
  if (argc < 4) return 99;
  way = argv[1];
  program = arguments[0] = argv[2];
  arguments[1] = argv[3];
  argv[3] = "KEPT=yes";
  environment = argv + 3;
  pid_t child;
  if (is("posix_spawn") && !posix_spawn(&child, program, NULL, NULL, arguments, environment))
    return await(child);
  if (is("posix_spawnp") && !posix_spawnp(&child, program, NULL, NULL, arguments, environment))
    return await(child);
  if (is("vfork")) return through_vfork();
  if (is("vfork_often")) return vfork_often();
  if (is("system") || is("popen")) return through_shell();
  replace();
  return 98;
}
