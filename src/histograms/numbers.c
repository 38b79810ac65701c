#include "histograms/numbers.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 400 };
#define DIGITS "0123456789"

// To ASCII, with ' for each kind of space that groups digits.
static bool simplify(const char *text, char out[LONGEST]) {
  static const struct {
    const char *written;
    char meant;
  } signs[] = {{"\xE2\x88\x92", '-'},
               {"\xE2\x80\xAF", '\''},
               {"\xE2\x80\x89", '\''},
               {"\xE2\x80\x99", '\''},
               {"\xC2\xA0", '\''},
               {"\xA0", '\''},
               {" ", '\''}};
  size_t length = 0;
  for (const char *in = text; *in; length++) {
    if (length == LONGEST - 1) return false;
    size_t sign = *in == ' ' || *in & 0x80 ? 0 : COUNT_OF(signs);
    while (sign < COUNT_OF(signs) && !text_starts_with(in, signs[sign].written)) sign++;
    bool is_sign = sign < COUNT_OF(signs);
    out[length] = (char)(is_sign ? signs[sign].meant : *in);
    in += is_sign ? strlen(signs[sign].written) : 1;
  }
  out[length] = '\0';
  return length > 0;
}

static char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

// '?' if it has one mark, which may as well group thousands.
static char own_mark(const char *text) {
  const char *first = strpbrk(text, ".,"), *last = first;
  if (!first) return 0;
  for (const char *in = first; (in = strpbrk(in + 1, ".,"));) last = in;
  if (first != last) return (char)(*first == *last ? other_mark(*last) : *last);
  const char *start = text + strspn(text, "+-(");
  bool may_group = first > start && first - start <= 3 && *start != '0' && strspn(first + 1, DIGITS) == 3 &&
                   tolower((unsigned char)first[4]) != 'e';
  return (char)(may_group ? '?' : *first);
}

static bool parse(const char *text, char mark, double *number) {
  char plain[LONGEST], *out = plain, *end;
  bool is_past_mark = false;
  for (const char *in = text; *in; in++) {
    bool is_separator = *in == '\'' || *in == other_mark(mark);
    bool groups = is_separator && !is_past_mark && in > text && isdigit((unsigned char)in[-1]) &&
                  strspn(in + 1, DIGITS) == 3;
    if (groups || (*in == '\'' && in[1] == '%')) continue;
    if (is_separator || *in == 'x' || *in == 'X') return false;
    is_past_mark |= *in == mark;
    *out++ = (char)(*in == mark ? '.' : *in == 'D' ? 'E' : *in); // D is Fortran's exponent
  }
  *out = '\0';
  bool is_bracketed = *plain == '(';
  *number = strtod(plain + is_bracketed, &end);
  if (end == plain + is_bracketed) return false;
  if (*end == '%') *number /= 100, end++;
  if (is_bracketed) *number = -*number;
  return !strcmp(end, is_bracketed ? ")" : "");
}

enum reading numbers_read(const char *text, char mark, double *number) {
  char simple[LONGEST];
  if (!simplify(text, simple)) return NOT_A_NUMBER;
  char own = own_mark(simple);
  if (!parse(simple, (char)(own && own != '?' ? own : mark ? mark : '.'), number)) return NOT_A_NUMBER;
  return own == '?' && !mark ? AMBIGUOUS : A_NUMBER;
}

char numbers_mark(const char *text) {
  char simple[LONGEST];
  double number;
  if (!strpbrk(text, ".,") || !simplify(text, simple)) return 0;
  char own = own_mark(simple);
  return (char)(own != '?' && parse(simple, own, &number) ? own : 0);
}
