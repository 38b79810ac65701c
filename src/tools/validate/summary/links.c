#include "tools/validate/summary/links.h"

#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_BASE_URL = 500 }; // every link repeats it, and a comment's size is limited

// Takes over `href`.
static void add_link(json_t *links, const char *name, char *href) {
  json_array_append_new(links, json_pack("{ss so}", "name", name, "href", taken_string(href)));
}

// Links to one of the cell's files, if it has that. Of the characters in the names of cells' folders, only
// "+" needs escaping: object stores such as S3 read it as a space.
static void add_file_link(json_t *links, const char *name, const char *path, const char *fragment) {
  if (!*path) return;
  char *href = text_copy("");
  for (const char *in = path; *in; in++) {
    if (*in == '+')
      text_append(&href, "%%2B");
    else
      text_append(&href, "%c", *in);
  }
  text_append(&href, "%s", fragment);
  add_link(links, name, href);
}

static bool has_same(const json_t *one, const json_t *other, const char *key) {
  return json_equal(json_object_get(one, key), json_object_get(other, key));
}

// The index of the comparison of histograms that shows the cell, or -1. A cell that has none of its own, as
// in the first build, gets one that is made against it.
static long comparison_of(const json_t *summary, const json_t *cell) {
  long against_it = -1;
  FIELD_EACH (comparison, summary, "histograms") {
    if (!has_same(comparison, cell, "dataset")) continue;
    if (has_same(comparison, cell, "workflow") && has_same(comparison, cell, "build"))
      return (long)comparison_index;
    const json_t *against = json_object_get(comparison, "against");
    if (against_it < 0 && has_same(against, cell, "workflow") && has_same(against, cell, "build"))
      against_it = (long)comparison_index;
  }
  return against_it;
}

// The anchors are those that page/histograms.js and page/throughput.js make.
static void add_plot_links(json_t *links, const json_t *summary, const json_t *cell) {
  if (field_is(cell, "check", "histograms")) {
    long index = comparison_of(summary, cell);
    if (index >= 0) add_link(links, "plots", text_format("index.html#comparison-%ld", index));
  } else if (field_is(cell, "check", "throughput")) {
    FIELD_EACH (row, summary, "throughput")
      if (has_same(row, cell, "workflow") && has_same(row, cell, "dataset"))
        add_link(links, "plot", text_format("index.html#throughput-%zu", row_index));
  }
}

static json_t *links_json(const json_t *summary, const json_t *cell) {
  const json_t *files = json_object_get(cell, "files");
  json_t *links = json_array();
  if (field_is(cell, "check", "profile"))
    add_file_link(links, "profile", field_text(files, "report"), "#profile");
  else
    add_file_link(links, "report", field_text(files, "report"), "");
  add_file_link(links, "trace", field_text(files, "trace"), "");
  add_plot_links(links, summary, cell);
  add_file_link(links, "log", field_text(files, "log"), "");
  return links;
}

static const json_t *cell_of(const json_t *summary, const json_t *mark) {
  return json_array_get(json_object_get(summary, "cells"), field_count(mark, "cell"));
}

void links_add_to_marks(json_t *summary) {
  FIELD_EACH (row, summary, "rows")
    FIELD_EACH (mark, row, "marks")
      if (json_is_object(mark))
        json_object_set_new(mark, "links", links_json(summary, cell_of(summary, mark)));
}

// Statements are about the last build, whose mark ends each row.
const json_t *links_of_statement(const json_t *summary, const json_t *statement) {
  const json_t *where = json_array_get(json_object_get(statement, "where"), 0);
  const json_t *check = json_array_get(json_object_get(where, "checks"), 0);
  FIELD_EACH (row, summary, "rows") {
    const json_t *marks = json_object_get(row, "marks");
    const json_t *mark = json_array_get(marks, json_array_size(marks) - 1);
    if (!json_is_object(mark) || !has_same(row, where, "place")) continue;
    if (json_equal(json_object_get(cell_of(summary, mark), "check"), check))
      return json_object_get(mark, "links");
  }
  return NULL;
}

// The messages do not repeat the URL, which may hold a secret.
bool links_check_base_url(const char *url, struct error *error) {
  const char *host = "";
  if (!strncasecmp(url, "https://", strlen("https://")) || !strncasecmp(url, "http://", strlen("http://")))
    host = strchr(url, '/') + strlen("//");
  size_t host_length = strcspn(host, "/");
  if (!host_length)
    return error_set(error, "--base-url needs the address of the published output folder, such as "
                            "https://example.org/results");
  if (memchr(host, '@', host_length))
    return error_set(error, "--base-url must have no user or password, as the summary would publish them");
  if (strpbrk(url, "?#"))
    return error_set(error,
                     "--base-url must have no query (?) or fragment (#), as files' paths are added to it");
  if (strlen(url) > LONGEST_BASE_URL)
    return error_set(error, "--base-url may have at most %d characters", LONGEST_BASE_URL);
  return true;
}

// Escapes whatever could end a Markdown link or a table's cell. What is escaped already stays as it is.
static void put_base_url(FILE *out, const char *url) {
  for (const unsigned char *in = (const unsigned char *)url; *in; in++) {
    bool is_escape = *in == '%' && isxdigit(in[1]) && isxdigit(in[2]);
    if (*in == '&')
      fputs("&amp;", out);
    else if (is_escape || (*in < 0x80 && isalnum(*in)) || strchr("-._~:/@+,;=![]", *in))
      fputc(*in, out);
    else
      fprintf(out, "%%%02X", *in);
  }
  if (!text_ends_with(url, "/")) fputc('/', out);
}

void links_put_one(FILE *out, const char *base_url, const char *name, const char *href) {
  fprintf(out, "[%s](", name);
  if (base_url) put_base_url(out, base_url);
  fprintf(out, "%s)", href);
}

void links_put_list(FILE *out, const char *base_url, const json_t *links) {
  size_t count = json_array_size(links);
  for (size_t i = 0; i < count; i++) {
    const json_t *link = json_array_get(links, i);
    fputs(i ? ", " : " (", out);
    links_put_one(out, base_url, field_text(link, "name"), field_text(link, "href"));
  }
  if (count) fputc(')', out);
}
