#include "analyse/symbols/directives.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_LINES = 256 }; // of a directive, on either side of a given line
#define BLANKS " \t\r"

// ---- Lines

// What follows a Fortran sentinel such as "!$acc", or NULL if the line has none.
static const char *after_sentinel(const char *line) {
  if (!line) return NULL;
  bool is_fixed_form = *line && strchr("cC*", *line);
  const char *start = line + strspn(line, BLANKS);
  if (!is_fixed_form && *start != '!') return NULL;
  start++;
  if (strncasecmp(start, "$acc", 4) != 0 && strncasecmp(start, "$omp", 4) != 0) return NULL;
  return start + 4;
}

// What follows "#pragma", or NULL.
static const char *after_pragma(const char *line) {
  if (!line) return NULL;
  line += strspn(line, BLANKS);
  if (*line != '#') return NULL;
  line += 1 + strspn(line + 1, BLANKS);
  return text_starts_with(line, "pragma") ? line + strlen("pragma") : NULL;
}

// The length of the first `length` bytes, less the blanks at their end.
static size_t trimmed(const char *text, size_t length) {
  while (length && strchr(BLANKS, text[length - 1])) length--;
  return length;
}

static bool ends_with_mark(const char *text, size_t length, char mark) {
  length = trimmed(text, length);
  return length && text[length - 1] == mark;
}

// Whether a character in the sixth column marks the line as a continuation, as in fixed-form Fortran.
static bool has_continuation_mark(const char *after) { return *after && !strchr(BLANKS "0", *after); }

static bool continues(const char *line, const char *next) {
  if (!line || !next) return false;
  const char *clauses = after_sentinel(line);
  const char *more = after_sentinel(next);
  if (!clauses || !more) return ends_with_mark(line, strlen(line), '\\');
  return ends_with_mark(clauses, strcspn(clauses, "!"), '&') || has_continuation_mark(more);
}

struct line_range directive_lines(struct sources *sources, const char *path, uint64_t line) {
  struct line_range lines = {line, line};
  while (lines.first > 1 && line - lines.first < MOST_LINES &&
         continues(sources_line(sources, path, lines.first - 1), sources_line(sources, path, lines.first)))
    lines.first--;
  const char *first = sources_line(sources, path, lines.first);
  if (!after_sentinel(first) && !after_pragma(first)) return (struct line_range){line, line};
  while (lines.last - line < MOST_LINES &&
         continues(sources_line(sources, path, lines.last), sources_line(sources, path, lines.last + 1)))
    lines.last++;
  return lines;
}

// Joins the lines, without their sentinels, continuation marks and comments at the end.
static char *joined_text(struct sources *sources, const char *path, struct line_range lines) {
  char *joined = text_copy("");
  for (uint64_t line = lines.first; line <= lines.last; line++) {
    const char *text = sources_line(sources, path, line);
    const char *clauses = after_sentinel(text);
    size_t length;
    if (clauses) {
      text = has_continuation_mark(clauses) ? clauses + 1 : clauses;
      text += strspn(text, BLANKS "&");
      length = strcspn(text, "&!");
    } else {
      const char *comment = strstr(text, "//");
      length = comment ? (size_t)(comment - text) : strcspn(text, "\\");
    }
    text_append(&joined, "%.*s ", (int)length, text);
  }
  return joined;
}

// ---- Clauses

enum { NOT_A_DATA_CLAUSE = -1 };

// The clauses that list data, and the types in OpenMP's `map` clause.
static const struct {
  const char *word;
  enum clause_group group;
} data_words[] = {
    {"copy", CLAUSES_BOTH_WAYS},
    {"pcopy", CLAUSES_BOTH_WAYS},
    {"present_or_copy", CLAUSES_BOTH_WAYS},
    {"map", CLAUSES_BOTH_WAYS},
    {"tofrom", CLAUSES_BOTH_WAYS},
    {"copyin", CLAUSES_TO_DEVICE},
    {"pcopyin", CLAUSES_TO_DEVICE},
    {"present_or_copyin", CLAUSES_TO_DEVICE},
    {"device", CLAUSES_TO_DEVICE},
    {"to", CLAUSES_TO_DEVICE},
    {"copyout", CLAUSES_TO_HOST},
    {"pcopyout", CLAUSES_TO_HOST},
    {"present_or_copyout", CLAUSES_TO_HOST},
    {"self", CLAUSES_TO_HOST},
    {"host", CLAUSES_TO_HOST},
    {"from", CLAUSES_TO_HOST},
    {"create", CLAUSES_NO_COPY},
    {"pcreate", CLAUSES_NO_COPY},
    {"present_or_create", CLAUSES_NO_COPY},
    {"no_create", CLAUSES_NO_COPY},
    {"delete", CLAUSES_NO_COPY},
    {"use_device", CLAUSES_NO_COPY},
    {"alloc", CLAUSES_NO_COPY},
    {"release", CLAUSES_NO_COPY},
    {"present", CLAUSES_PRESENT},
};

// A piece of the joined text.
struct piece {
  const char *start, *end;
};
typedef LIST(struct piece) piece_list;

static bool is_word(struct piece piece, const char *word) {
  size_t length = (size_t)(piece.end - piece.start);
  return length == strlen(word) && !strncasecmp(piece.start, word, length);
}

static int group_named(struct piece word) {
  for (size_t i = 0; i < COUNT_OF(data_words); i++)
    if (is_word(word, data_words[i].word)) return (int)data_words[i].group;
  return NOT_A_DATA_CLAUSE;
}

static bool is_in_word(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }

// The first word of the piece. It is empty, and at the piece's end, if there is none.
static struct piece first_word(struct piece piece) {
  while (piece.start < piece.end && !is_in_word(*piece.start)) piece.start++;
  const char *end = piece.start;
  while (end < piece.end && is_in_word(*end)) end++;
  return (struct piece){piece.start, end};
}

// The first `mark` in the piece that is outside all brackets and no part of "::"; or else the piece's end.
static const char *find_outside_brackets(struct piece piece, char mark) {
  int depth = 0;
  for (const char *at = piece.start; at < piece.end; at++) {
    if (text_starts_with(at, "::"))
      at++;
    else if (*at == mark && !depth)
      return at;
    else if (*at == '(' || *at == '[')
      depth++;
    else if (*at == ')' || *at == ']')
      depth--;
  }
  return piece.end;
}

// Adds the clause's variables to the list, if it is of the wanted group. `inside` is between its parentheses.
static void add_variables(piece_list *variables, struct piece clause, struct piece inside, int wanted) {
  int group = group_named(clause);
  const char *colon = find_outside_brackets(inside, ':');
  if (colon < inside.end) {
    struct piece modifiers = {inside.start, colon};
    while (is_word(clause, "map") && modifiers.start < colon) {
      struct piece word = first_word(modifiers);
      int type = group_named(word);
      if (type != NOT_A_DATA_CLAUSE && type != CLAUSES_PRESENT) group = type;
      modifiers.start = word.end;
    }
    inside.start = colon + 1;
  }
  while (group == wanted && inside.start < inside.end) {
    const char *comma = find_outside_brackets(inside, ',');
    *LIST_ADD(*variables) = (struct piece){inside.start, comma};
    inside.start = comma + 1;
  }
}

struct listing {
  piece_list variables; // of one group, in the order of the text
  bool is_openacc_compute;
  bool is_openmp;
  bool is_exit;
  bool has_default;     // default(present) adds variables to CLAUSES_PRESENT
  bool has_own_scalars; // `firstprivate` and `reduction` add theirs among the listed ones
  bool is_combined;     // as `parallel loop` and `target teams` are
};

// False if a clause has no end, as in a line that was cut.
static bool list_variables(const char *text, int group, struct listing *listing) {
  struct piece rest = {text, text + strlen(text)};
  bool is_openacc_update = false;
  while (rest.start < rest.end) {
    struct piece word = first_word(rest);
    rest.start = word.end + strspn(word.end, BLANKS);
    if (*rest.start != '(') {
      listing->is_exit |= is_word(word, "exit");
      listing->is_openmp |= is_word(word, "target");
      is_openacc_update |= is_word(word, "update") && !listing->is_openmp;
      bool computes = is_word(word, "parallel") || is_word(word, "kernels") || is_word(word, "serial");
      listing->is_openacc_compute |= computes && !listing->is_openmp;
      bool is_inner_construct = is_word(word, "teams") || is_word(word, "parallel") || is_word(word, "simd");
      listing->is_combined |= is_word(word, "loop") || (listing->is_openmp && is_inner_construct);
      continue;
    }
    struct piece inside = {rest.start + 1, rest.end};
    inside.end = find_outside_brackets(inside, ')');
    if (inside.end == rest.end) return false;
    listing->has_default |= is_word(word, "default");
    listing->has_own_scalars |= is_word(word, "firstprivate") && group == CLAUSES_TO_DEVICE;
    listing->has_own_scalars |= is_word(word, "reduction") && group == CLAUSES_BOTH_WAYS;
    // Elsewhere these two take a device's number or a condition.
    bool lists_data = is_openacc_update || (!is_word(word, "device") && !is_word(word, "self"));
    if (lists_data) add_variables(&listing->variables, word, inside, group);
    rest.start = inside.end + 1;
  }
  return true;
}

// "cells[i]->v[0:n]" gives "cells[i]->v".
static char *without_section(struct piece variable) {
  const char *start = variable.start + strspn(variable.start, BLANKS);
  size_t length = trimmed(start, (size_t)(variable.end - start));
  while (length && strchr(")]", start[length - 1])) {
    size_t open = length;
    int depth = 0;
    do {
      open--;
      if (strchr(")]", start[open])) depth++;
      if (strchr("([", start[open])) depth--;
    } while (open && depth);
    if (!open || !memchr(start + open, ':', length - open)) break;
    length = trimmed(start, open);
  }
  return length ? text_format("%.*s", (int)length, start) : NULL;
}

// ---- Matching the text to GCC's items

static bool are_plain(const piece_list *variables) {
  LIST_EACH (variable, *variables) {
    for (const char *mark = ".%>*"; *mark; mark++)
      if (find_outside_brackets(*variable, *mark) < variable->end) return false;
  }
  return true;
}

// Whether a construct's body may end with this line. It errs on the early side.
static bool may_end_body(const char *line, bool is_fortran, bool has_brace) {
  if (!is_fortran) return strchr(line, '}') || (!has_brace && ends_with_mark(line, strlen(line), ';'));
  const char *statement = text_or(after_sentinel(line), line);
  statement += strspn(statement, BLANKS "0123456789");
  return !strncasecmp(statement, "continue", strlen("continue")) ||
         (!strncasecmp(statement, "end", strlen("end")) && !strcasestr(statement, "if"));
}

// The start of the body of the construct whose directive ends at `line`, without its comments.
static char *start_of_body(struct sources *sources, const char *path, uint64_t line, bool is_fortran) {
  char *body = text_copy("");
  for (uint64_t next = line + 1; next <= line + MOST_LINES; next++) {
    const char *text = sources_line(sources, path, next);
    if (!text) break;
    const char *comment = strstr(text, is_fortran ? "!" : "//");
    text_append(&body, "%.*s\n", (int)(comment ? (size_t)(comment - text) : strlen(text)), text);
    if (may_end_body(text, is_fortran, strchr(body, '{'))) break;
  }
  return body;
}

static bool mentions(const char *text, struct piece name) {
  struct piece rest = {text, text + strlen(text)};
  ptrdiff_t length = name.end - name.start;
  while (rest.start < rest.end) {
    struct piece word = first_word(rest);
    if (word.end - word.start == length && !strncasecmp(word.start, name.start, (size_t)length)) return true;
    rest.start = word.end;
  }
  return false;
}

// GCC drops a whole variable that the construct does not use, but never a section.
static bool none_is_dropped(const piece_list *variables, const char *body) {
  LIST_EACH (variable, *variables) {
    bool is_section = memchr(variable->start, ':', (size_t)(variable->end - variable->start));
    if (!is_section && !mentions(body, first_word(*variable))) return false;
  }
  return true;
}

// An OpenACC compute construct gets unmarked items, after the listed ones, for what else its body uses.
static bool may_have_implicit_items(const struct listing *listing, int group) {
  if (!listing->is_openacc_compute) return false;
  if (group == CLAUSES_PRESENT) return listing->has_default;
  return group == CLAUSES_TO_DEVICE || group == CLAUSES_BOTH_WAYS;
}

// How a Fortran variable is reached. GCC 12 moves only direct members, and GCC 13 all.
enum reach { REACH_PLAIN = 1, REACH_MEMBER = 2, REACH_MEMBER_OF_ELEMENT = 4 };

static enum reach reach_of(struct piece variable) {
  if (find_outside_brackets(variable, '%') == variable.end) return REACH_PLAIN;
  const char *subscript = memchr(variable.start, '(', (size_t)(variable.end - variable.start));
  if (!subscript) return REACH_MEMBER;
  bool has_later_member = find_outside_brackets((struct piece){subscript, variable.end}, '%') < variable.end;
  return has_later_member ? REACH_MEMBER_OF_ELEMENT : REACH_MEMBER;
}

// Keeps only the variables that are reached in these ways, if there are `count` of them. False otherwise.
static bool narrow(piece_list *variables, unsigned reaches, size_t count) {
  size_t found = 0;
  LIST_EACH (variable, *variables)
    if (reach_of(*variable) & reaches) found++;
  if (found != count) return false;
  found = 0;
  LIST_EACH (variable, *variables)
    if (reach_of(*variable) & reaches) variables->items[found++] = *variable;
  variables->count = found;
  return true;
}

// For a position that counts only the members that GCC moved, or only the other items. Leaves those listed.
static bool match_part(struct listing *listing, struct clause_position position, bool is_fortran) {
  piece_list *variables = &listing->variables;
  if (!is_fortran) return variables->count == position.count && (position.count == 1 || are_plain(variables));
  if (position.group & CLAUSES_AMONG_MEMBERS)
    return narrow(variables, REACH_MEMBER, position.count) ||
           narrow(variables, REACH_MEMBER | REACH_MEMBER_OF_ELEMENT, position.count);
  return narrow(variables, REACH_PLAIN | REACH_MEMBER_OF_ELEMENT, position.count) ||
         narrow(variables, REACH_PLAIN, position.count);
}

// Whether the listed variables are the first items of their group, one for one.
static bool match_items(struct listing *listing, struct clause_position position, const char *body,
                        bool is_fortran) {
  if (position.group >= CLAUSES_BESIDE_MEMBERS) return match_part(listing, position, is_fortran);
  const piece_list *variables = &listing->variables;
  bool is_same_count = variables->count == position.count;
  // GCC sorts the members of structures, and may add items for them. The recorder can allow for that only in
  // the data directives of OpenACC in Fortran, and not where `exit data` leaves no sign of it.
  bool has_known_order =
      is_fortran && !listing->is_openmp && !listing->is_openacc_compute && !listing->is_exit;
  if (variables->count == 1) has_known_order = true;
  if (!are_plain(variables) && !(has_known_order && is_same_count)) return false;
  if (!may_have_implicit_items(listing, position.group)) return is_same_count;
  if (variables->count > position.count || !none_is_dropped(variables, body)) return false;
  return is_same_count || !listing->has_own_scalars;
}

char *directive_variable(struct sources *sources, const char *path, uint64_t line,
                         struct clause_position position) {
  if (!position.number) return NULL;
  struct line_range lines = directive_lines(sources, path, line);
  const char *first = sources_line(sources, path, lines.first);
  bool is_fortran = after_sentinel(first);
  if (!is_fortran && !after_pragma(first)) return NULL;

  char *text = joined_text(sources, path, lines);
  char *body = start_of_body(sources, path, lines.last, is_fortran);
  struct listing listing = {0};
  char *name = NULL;
  if (list_variables(text, position.group % CLAUSES_BESIDE_MEMBERS, &listing) &&
      match_items(&listing, position, body, is_fortran) && position.number <= listing.variables.count) {
    // GCC's parsers for C and C++ reverse the list. Splitting a combined construct reverses it again.
    bool is_reversed = !is_fortran && !listing.is_combined;
    size_t index = is_reversed ? listing.variables.count - position.number : position.number - 1u;
    name = without_section(listing.variables.items[index]);
  }
  free(listing.variables.items);
  free(body);
  free(text);
  return name;
}
