#include "tools/validate/histograms/numbers.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 400 };
#define DIGITS "0123456789"

// Stands for the decimal mark of a number such as 1,234, whose one mark may as well group thousands.
enum { UNCLEAR_MARK = '?' };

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
    *end -= 1;
    return;
  }
}

// Copies one character as ASCII, and returns how many bytes of `in` it took.
static size_t simplify_character(const char *in, char *out) {
  static const struct {
    const char *written;
    char meant;
  } signs[] = {
      {"\xE2\x88\x92", '-'},  // minus sign
      {"\xE2\x80\xAF", '\''}, // narrow no-break space
      {"\xE2\x80\x89", '\''}, // thin space
      {"\xE2\x80\x99", '\''}, // curly apostrophe
      {"\xC2\xA0", '\''},     // no-break space
      {" ", '\''},
  };
  *out = *in;
  if (*in != ' ' && !(*in & 0x80)) return 1;
  for (size_t i = 0; i < COUNT_OF(signs); i++) {
    if (!text_starts_with(in, signs[i].written)) continue;
    *out = signs[i].meant;
    return strlen(signs[i].written);
  }
  return 1;
}

// Copies a number as ASCII, with ' for each kind of space that groups digits. False if it is empty or too
// long.
static bool simplify(const char *text, char out[LONGEST]) {
  size_t length = 0;
  const char *end = text + strlen(text);
  unwrap(&text, &end);
  for (const char *in = text; in < end; length++) {
    if (length == LONGEST - 1) return false;
    in += simplify_character(in, &out[length]);
  }
  out[length] = '\0';
  return length > 0;
}

static char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

// The decimal mark that the number itself shows: '.', ',' or UNCLEAR_MARK; or 0 if it has neither character.
static char own_mark(const char *text) {
  const char *first = strpbrk(text, ".,");
  if (!first) return 0;
  const char *last = first;
  for (const char *in = first; in; in = strpbrk(in + 1, ".,")) last = in;
  if (first != last) {
    // A character that comes twice groups thousands. Of two different ones, the later is the decimal mark.
    if (*first == *last) return other_mark(*last);
    return *last;
  }
  const char *start = text + strspn(text, "+-(");
  bool follows_a_group = first > start && first - start <= 3 && *start != '0';
  bool leads_a_group = strspn(first + 1, DIGITS) == 3 && tolower((unsigned char)first[4]) != 'e';
  if (follows_a_group && leads_a_group) return UNCLEAR_MARK;
  return *first;
}

// Rewrites a simplified number as strtod reads it. False if a separator stands where it groups no thousands,
// or if the number is hexadecimal.
static bool to_c_form(const char *text, char mark, char *out) {
  bool is_past_mark = false;
  for (const char *in = text; *in; in++) {
    bool is_separator = *in == '\'' || *in == other_mark(mark);
    bool groups = is_separator && !is_past_mark && in > text && isdigit((unsigned char)in[-1]) &&
                  strspn(in + 1, DIGITS) == 3;
    if (groups || (*in == '\'' && in[1] == '%')) continue;
    if (is_separator || *in == 'x' || *in == 'X') return false;
    char next = *in;
    if (next == mark) {
      is_past_mark = true;
      next = '.';
    } else if (next == 'D') {
      next = 'E'; // D is Fortran's exponent
    }
    *out++ = next;
  }
  *out = '\0';
  return true;
}

// Reads a simplified number whose decimal mark is known. Spreadsheets put negative numbers in brackets.
static bool parse(const char *text, char mark, double *number) {
  char plain[LONGEST];
  if (!to_c_form(text, mark, plain)) return false;
  bool is_bracketed = *plain == '(';
  const char *start = plain + is_bracketed;
  char *end;
  *number = strtod(start, &end);
  if (end == start) return false;
  if (*end == '%') {
    *number /= 100;
    end++;
  }
  if (!is_bracketed) return !*end;
  *number = -*number;
  return !strcmp(end, ")");
}

enum reading numbers_read(const char *text, char mark, double *number) {
  char simple[LONGEST];
  if (!simplify(text, simple)) return NOT_A_NUMBER;
  char own = own_mark(simple);
  char chosen = '.';
  if (own && own != UNCLEAR_MARK)
    chosen = own;
  else if (mark)
    chosen = mark;
  if (!parse(simple, chosen, number)) return NOT_A_NUMBER;
  if (own == UNCLEAR_MARK && !mark) return AMBIGUOUS;
  return A_NUMBER;
}

char numbers_mark(const char *text) {
  char simple[LONGEST];
  double number;
  if (!strpbrk(text, ".,") || !simplify(text, simple)) return 0;
  char own = own_mark(simple);
  if (own == UNCLEAR_MARK || !parse(simple, own, &number)) return 0;
  return own;
}

// Reads the number from `start` to `end`, without the spaces round it.
static enum reading read_part(const char *start, const char *end, char mark, double *number) {
  while (start < end && *start == ' ') start++;
  while (start < end && end[-1] == ' ') end--;
  char *part = text_format("%.*s", (int)(end - start), start);
  enum reading reading = numbers_read(part, mark, number);
  free(part);
  return reading;
}

// Returns where the unit begins, or the end of the text. A unit follows a digit, and begins with a letter, a
// micro sign or a degree sign.
static const char *find_unit(const char *text) {
  for (const char *in = strpbrk(text, DIGITS); in; in = strpbrk(in, DIGITS)) {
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
    if (reading == NOT_A_NUMBER || of_error == A_NUMBER) return reading;
    return of_error;
  }
  return read_part(text, quantity->unit, mark, &quantity->value);
}
