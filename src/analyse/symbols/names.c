#include "analyse/symbols/names.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

char *demangle(const char *mangled, char *buffer, size_t *length, int *status) __asm__("__cxa_demangle");

char *names_readable(const char *symbol) {
  // "step.constprop.0", "step._omp_fn.1", "step.cold", "step@VERSION" and, in PTX, "step$1" are all step.
  char *name = text_format("%.*s", (int)(symbol[0] ? 1 + strcspn(symbol + 1, ".@$") : 0), symbol),
       *readable = NULL;
  const char *procedure = strstr(name, "_MOD_");
  if (!strncmp(name, "_Z", 2))
    readable = demangle(name, NULL, NULL, &(int){0});
  else if (!strncmp(name, "__", 2) && procedure && procedure > name + 2) // gfortran's __module_MOD_procedure
    readable = text_format("%.*s::%s", (int)(procedure - name - 2), name + 2, procedure + strlen("_MOD_"));
  if (!readable) return name;
  free(name);
  return readable;
}

char *names_bare(const char *function) {
  static const char anonymous[] = "(anonymous namespace)::";
  char *bare = memory_zeroed(strlen(function) + 1), *out = bare;
  int depth = 0;
  for (const char *in = function; *in; in++) {
    if (!depth && !strncmp(in, anonymous, strlen(anonymous))) {
      in += strlen(anonymous) - 1;
    } else if (!depth && !strncmp(in, "operator", strlen("operator")) && (out == bare || out[-1] == ':')) {
      size_t length = strlen("operator") + (in[strlen("operator")] == '(');
      out = mempcpy(out, in, length + strcspn(in + length, "("));
      break;
    } else if (*in == '<' || *in == '(' || *in == '[') {
      depth++;
    } else if (depth) {
      depth -= *in == '>' || *in == ')' || *in == ']';
    } else if (*in == ' ' && in > function && in[-1] == ')' &&
               strncmp(function, "decltype", strlen("decltype")) != 0) {
      in += strcspn(in, ":") - 1; // the qualifiers after a parameter list
    } else if (*in == ' ') {
      if (strchr(in, '(')) out = bare; // what came before was the return type
    } else {
      *out++ = *in;
    }
  }
  *out = '\0';
  return bare;
}
