#include "tools/validate/histograms/numbers.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 400 };
#define DIGITS "0123456789"

// Narrows the text to the number inside NumPy's, CuPy's or PyTorch's form of a scalar, such as np.int64(3).
static void unwrap(const char **start, const char **end) {
  static const char *const openings[] = {"np.float", "np.int", "np.uint", "np.longdouble", "array", "tensor"};
  if (*start == *end || (*end)[-1] != ')') return;
  for (size_t i = 0; i < COUNT_OF(openings); i++) {
    if (!text_starts_with(*start, openings[i])) continue;
    const char *bracket = *start + strlen(openings[i]);
    bracket += strspn(bracket, DIGITS);
    if (*bracket != '(' || bracket >= *end) return;
    *start = bracket + 1;
    --*end;
    return;
  }
}

// To ASCII, with ' for each kind of space that groups digits.
static bool simplify(const char *text, char out[LONGEST]) {
  static const struct {
    const char *written;
    char meant;
  } signs[] = {{"\xE2\x88\x92", '-'},  {"\xE2\x80\xAF", '\''}, {"\xE2\x80\x89", '\''},
               {"\xE2\x80\x99", '\''}, {"\xC2\xA0", '\''},     {" ", '\''}};
  size_t length = 0;
  const char *end = text + strlen(text);
  unwrap(&text, &end);
  for (const char *in = text; in < end; length++) {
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

// The text from `start` to `end`, without the spaces round it.
static enum reading read_part(const char *start, const char *end, char mark, double *number) {
  while (start < end && *start == ' ') start++;
  while (start < end && end[-1] == ' ') end--;
  char *part = text_format("%.*s", (int)(end - start), start);
  enum reading reading = numbers_read(part, mark, number);
  free(part);
  return reading;
}

// A unit follows a digit, and begins with a letter, a micro sign or a degree sign.
static const char *find_unit(const char *text) {
  for (const char *in = text; *(in += strcspn(in, DIGITS));) {
    in += strspn(in, DIGITS);
    bool is_exponent = *in && strchr("eED", *in) && isdigit((unsigned char)in[1 + strspn(in + 1, "+-")]);
    const char *unit = in + strspn(in, " ");
    if (isalpha((unsigned char)*unit) && !is_exponent) return unit;
    if (text_starts_with(unit, "µ") || text_starts_with(unit, "μ") || text_starts_with(unit, "°"))
      return unit;
  }
  return text + strlen(text);
}

enum reading numbers_read_quantity(const char *text, char mark, struct quantity *quantity) {
  static const char *const plus_minus[] = {"±", "+/-", "+-"};
  *quantity = (struct quantity){.unit = ""};
  enum reading reading = numbers_read(text, mark, &quantity->value);
  if (reading != NOT_A_NUMBER) return reading;
  quantity->unit = find_unit(text);
  for (size_t i = 0; i < COUNT_OF(plus_minus); i++) {
    const char *sign = strstr(text, plus_minus[i]);
    if (!sign || sign >= quantity->unit) continue;
    quantity->has_error = true;
    reading = read_part(text, sign, mark, &quantity->value);
    enum reading of_error = read_part(sign + strlen(plus_minus[i]), quantity->unit, mark, &quantity->error);
    return of_error == A_NUMBER || reading == NOT_A_NUMBER ? reading : of_error;
  }
  return read_part(text, quantity->unit, mark, &quantity->value);
}
