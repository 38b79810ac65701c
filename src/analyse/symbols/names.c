#include "analyse/symbols/names.h"

#include "base/mangled.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

char *demangle(const char *mangled, char *buffer, size_t *length, int *status) __asm__("__cxa_demangle");

// gfortran writes __module_MOD_procedure. Returns NULL for any other name.
static char *demangle_fortran(const char *name) {
  if (!text_starts_with(name, "__")) return NULL;
  const char *module = name + strlen("__");
  const char *separator = strstr(name, "_MOD_");
  if (!separator || separator <= module) return NULL;
  return text_format("%.*s::%s", (int)(separator - module), module, separator + strlen("_MOD_"));
}

char *names_readable(const char *symbol) {
  if (!symbol) return NULL;
  // "step.constprop.0", "step._omp_fn.1", "step.cold", "step@VERSION" and, in PTX, "step$1" are all step.
  size_t length = *symbol ? 1 + strcspn(symbol + 1, ".@$") : 0;
  char *name = text_format("%.*s", (int)length, symbol);
  int status = 0;
  char *readable =
      text_starts_with(name, "_Z") ? demangle(name, NULL, NULL, &status) : demangle_fortran(name);
  if (!readable) return name;
  free(name);
  return readable;
}

// The length of an operator's name, such as "operator<<" or "operator()", up to its parameters.
static size_t operator_length(const char *name) {
  size_t length = strlen("operator");
  if (name[length] == '(') length++;
  return length + strcspn(name + length, "(");
}

char *names_bare(const char *function) {
  if (!function) return NULL;
  static const char anonymous[] = "(anonymous namespace)::";
  char *bare = memory_zeroed(strlen(function) + 1);
  char *out = bare;
  int open_brackets = 0;
  for (const char *in = function; *in; in++) {
    bool starts_word = out == bare || out[-1] == ':';
    if (!open_brackets && text_starts_with(in, anonymous)) {
      in += strlen(anonymous) - 1;
    } else if (!open_brackets && starts_word && text_starts_with(in, "operator")) {
      out = mempcpy(out, in, operator_length(in));
      break;
    } else if (*in == '<' || *in == '(' || *in == '[') {
      open_brackets++;
    } else if (open_brackets) {
      if (*in == '>' || *in == ')' || *in == ']') open_brackets--;
    } else if (*in != ' ') {
      *out++ = *in;
    } else if (in > function && in[-1] == ')' && !text_starts_with(function, "decltype")) {
      // Qualifiers such as "const" follow a parameter list. A nested name may follow them.
      in += strcspn(in, ":") - 1;
    } else if (strchr(in, '(')) {
      // The parameters are still to come, so all that has been copied was the return type.
      out = bare;
    }
  }
  *out = '\0';
  return bare;
}

// The demangler gives up on symbols of more than 1,024 characters, which are usual in CUTLASS.
char *names_of_kernel(const char *symbol) {
  char *readable = names_readable(symbol);
  char *name = text_starts_with(readable, "_Z") ? mangled_qualified_name(readable) : names_bare(readable);
  free(readable);
  return name;
}
