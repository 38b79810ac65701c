#include "tools/validate/histograms/uhi.h"

#include "base/json/fields.h"
#include "base/text.h"
#include "tools/validate/histograms/json_text.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>

enum { NEWEST_SCHEMA = 1 };

// Python writes NaN and Infinity bare, which JSON does not allow.
static char *with_specials_quoted(const char *text) {
  static const char *const specials[] = {"NaN", "Infinity", "-Infinity"};
  char *quoted = memory_zeroed(2 * strlen(text) + 1), *out = quoted;
  bool in_string = false;
  for (const char *in = text; *in;) {
    size_t special = in_string || !strchr("NI-", *in) ? COUNT_OF(specials) : 0;
    while (special < COUNT_OF(specials) && !text_starts_with(in, specials[special])) special++;
    if (special < COUNT_OF(specials)) {
      out = stpcpy(stpcpy(stpcpy(out, "\""), specials[special]), "\"");
      in += strlen(specials[special]);
      continue;
    }
    in_string ^= *in == '"';
    if (*in == '\\' && in[1]) *out++ = *in++;
    *out++ = *in++;
  }
  return quoted;
}

static bool read_number(const json_t *value, double *number) {
  const char *text = json_string_value(value);
  char *end = NULL;
  *number = text ? strtod(text, &end) : json_is_null(value) ? NAN : json_number_value(value);
  return text ? end != text && !*end : json_is_null(value) || json_is_number(value);
}

static bool read_edges(const json_t *object, struct axis *axis) {
  const json_t *edges = json_object_get(object, "edges");
  bool is_regular = field_is(object, "type", "regular");
  size_t count = is_regular ? field_count(object, "bins") + 1 : json_array_size(edges);
  double lower = 0, upper = 0, low = -INFINITY;
  if (is_regular && !(read_number(json_object_get(object, "lower"), &lower) &&
                      read_number(json_object_get(object, "upper"), &upper)))
    return false;
  if (count < 2 || count > MOST_BINS) return false;
  for (size_t i = 0; i < count; i++) {
    double high = lower + (upper - lower) * (double)i / (double)(count - 1);
    if (!is_regular && !read_number(json_array_get(edges, i), &high)) return false;
    if (!(high >= low)) return false;
    if (i || json_is_true(json_object_get(object, "underflow")))
      *LIST_ADD(axis->spans) = (struct span){low, high, NULL};
    low = high;
  }
  if (json_is_true(json_object_get(object, "overflow")))
    *LIST_ADD(axis->spans) = (struct span){low, INFINITY, NULL};
  return true;
}

static bool read_axis(const json_t *object, struct axis *axis) {
  const json_t *metadata = json_object_get(object, "metadata");
  const char *title = field_text(metadata, *field_text(metadata, "label") ? "label" : "name");
  if (*title) axis->title = text_copy(title);
  if (field_is(object, "type", "regular") || field_is(object, "type", "variable"))
    return read_edges(object, axis);
  if (field_is(object, "type", "boolean")) {
    LIST_ADD(axis->spans)->label = text_copy("false");
    LIST_ADD(axis->spans)->label = text_copy("true");
    return true;
  }
  FIELD_EACH (category, object, "categories") {
    if (!json_is_string(category) && !json_is_number(category)) return false;
    LIST_ADD(axis->spans)->label = json_is_string(category)
                                       ? text_copy(json_string_value(category))
                                       : text_format("%.17g", json_number_value(category));
  }
  if (json_is_true(json_object_get(object, "flow"))) LIST_ADD(axis->spans)->label = text_copy("(other)");
  return text_starts_with(field_text(object, "type"), "category_");
}

#define VALUE offsetof(struct bin, value)
#define VARIANCE offsetof(struct bin, variance)
#define ENTRIES offsetof(struct bin, entries)
#define SQUARES sizeof(struct bin) // the sum of squared weights, which no bin keeps

static const struct storage {
  const char *type;
  enum content content;
  struct array {
    const char *name;
    size_t field;
  } arrays[4];
} storages[] = {
    {"int", CONTENT_COUNTS, {{"values", VALUE}}},
    {"double", CONTENT_COUNTS, {{"values", VALUE}}},
    {"weighted", CONTENT_COUNTS, {{"values", VALUE}, {"variances", VARIANCE}}},
    {"mean", CONTENT_MEANS, {{"values", VALUE}, {"variances", VARIANCE}, {"counts", ENTRIES}}},
    {"weighted_mean",
     CONTENT_MEANS,
     {{"values", VALUE},
      {"variances", VARIANCE},
      {"sum_of_weights", ENTRIES},
      {"sum_of_weights_squared", SQUARES}}},
    {"efficiency", CONTENT_EFFICIENCY, {{"passed", VALUE}, {"total", ENTRIES}}},
};

struct filling {
  struct histogram *histogram;
  const json_t *index; // of a sparse storage; else NULL
  size_t field, count;
};

static bool find_sparse_bin(const struct filling *filling, size_t *bin) {
  *bin = 0;
  for (size_t i = 0; i < filling->histogram->axis_count; i++) {
    size_t size = filling->histogram->axes[i].spans.count;
    const json_t *entry = json_array_get(json_array_get(filling->index, i), filling->count);
    double position = json_number_value(entry);
    if (!json_is_number(entry) || position < 0 || position >= (double)size) return false;
    *bin = *bin * size + (size_t)position;
  }
  return true;
}

static bool fill(struct filling *filling, const json_t *value) {
  if (json_is_array(value)) {
    for (size_t i = 0; i < json_array_size(value); i++)
      if (!fill(filling, json_array_get(value, i))) return false;
    return true;
  }
  size_t position = filling->count;
  double number;
  if (!read_number(value, &number) || (filling->index && !find_sparse_bin(filling, &position)) ||
      position >= filling->histogram->bin_count)
    return false;
  struct bin *bin = &filling->histogram->bins[position];
  if (filling->field == SQUARES)
    bin->entries = number > 0 ? bin->entries * bin->entries / number : 0;
  else
    *(double *)((char *)bin + filling->field) = number;
  filling->count++;
  return true;
}

static bool read_storage(const json_t *object, struct histogram *histogram, struct error *error) {
  const struct storage *storage = storages;
  while (!field_is(object, "type", storage->type))
    if (++storage == storages + COUNT_OF(storages))
      return error_set(error, "its storage is of the unknown type '%s'", field_text(object, "type"));
  histogram->content = storage->content;
  histogram->has_variances = storage->arrays[1].field == VARIANCE;
  const json_t *index = json_object_get(object, "index");
  size_t expected = index ? json_array_size(json_array_get(index, 0)) : histogram->bin_count;
  for (size_t i = 0; json_object_size(object) > 1 && i < COUNT_OF(storage->arrays) && storage->arrays[i].name;
       i++) {
    struct filling filling = {histogram, index, storage->arrays[i].field, 0};
    if (!fill(&filling, json_object_get(object, storage->arrays[i].name)) || filling.count != expected)
      return error_set(error, "its '%s' are not %s that fit its axes", storage->arrays[i].name,
                       text_count(expected, "number").text);
  }
  for (struct bin *bin = histogram->bins; bin < histogram->bins + histogram->bin_count; bin++)
    if (storage->content == CONTENT_MEANS)
      bin->variance = bin->entries > 1 ? bin->variance / bin->entries : 0;
  return true;
}

static bool is_in_range(const struct histogram *histogram, size_t bin) {
  size_t positions[MOST_AXES] = {0};
  histogram_locate(histogram, bin, positions);
  for (size_t i = 0; i < histogram->axis_count; i++) {
    const struct span *span = &histogram->axes[i].spans.items[positions[i]];
    if (isinf(span->low) || isinf(span->high)) return false;
  }
  return true;
}

// Empty under- and overflow bins do not make up for NaN in all the others. A profile's empty bin has no mean.
static void note_what_is_lost(struct histogram *histogram) {
  bool has_bins = false, has_contents = false, has_variances = histogram->content != CONTENT_COUNTS;
  for (size_t i = 0; i < histogram->bin_count && !(has_contents && has_variances); i++) {
    struct bin bin = histogram->bins[i];
    if (!is_in_range(histogram, i) || (histogram->content == CONTENT_MEANS && bin.entries == 0)) continue;
    has_bins = true;
    has_contents |= isfinite(bin.value) && isfinite(bin.entries);
    has_variances |= isfinite(bin.variance);
  }
  if (has_bins && !has_variances) histogram->lost = "uncertainties";
  if (has_bins && !has_contents) histogram->lost = "contents";
}

static bool read_histogram(const json_t *object, struct histogram *histogram, struct error *error) {
  if (field_count(object, "uhi_schema") > NEWEST_SCHEMA)
    return error_set(error, "its uhi_schema is newer than %d, the newest that gputally reads", NEWEST_SCHEMA);
  FIELD_EACH (axis, object, "axes") {
    if (axis_index == MOST_AXES) return error_set(error, "it has more than %d axes", MOST_AXES);
    if (!read_axis(axis, &histogram->axes[histogram->axis_count++]))
      return error_set(error, "its axis %zu is of an unknown type, or lacks rising edges", axis_index + 1);
  }
  if (!histogram_make_bins(histogram))
    return error_set(error, "it has more than %s", text_count(MOST_BINS, "bin").text);
  if (!read_storage(json_object_get(object, "storage"), histogram, error)) return false;
  note_what_is_lost(histogram);
  return true;
}

static bool is_histogram(const json_t *value) {
  return json_is_array(json_object_get(value, "axes")) && json_is_object(json_object_get(value, "storage"));
}

static bool holds_histogram(json_t *value) {
  if (is_histogram(value)) return true;
  for (size_t i = 0; i < json_array_size(value); i++)
    if (holds_histogram(json_array_get(value, i))) return true;
  for (void *member = json_object_iter(value); member; member = json_object_iter_next(value, member))
    if (holds_histogram(json_object_iter_value(member))) return true;
  return false;
}

static bool search(json_t *value, const char *name, struct histograms *histograms, struct error *error);

static bool search_inner(json_t *value, const char *name, const char *key, struct histograms *histograms,
                         struct error *error) {
  char *path = json_text_path(name, key);
  bool good = search(value, path, histograms, error);
  free(path);
  return good;
}

// Each member of an object gets a name of its own, so that `ignore` can single it out.
static bool search(json_t *value, const char *name, struct histograms *histograms, struct error *error) {
  if (is_histogram(value)) {
    struct histogram *histogram = LIST_ADD(histograms->all);
    struct error cause;
    histogram->name = text_copy(name);
    return read_histogram(value, histogram, &cause) ||
           error_set(error, "%s%s%s", name, *name ? ": " : "", cause.message);
  }
  if (!json_object_size(value) && !holds_histogram(value)) {
    json_text_add(histograms, name, value);
    return true;
  }
  bool good = true;
  for (void *member = json_object_iter(value); good && member; member = json_object_iter_next(value, member))
    good =
        search_inner(json_object_iter_value(member), name, json_object_iter_key(member), histograms, error);
  for (size_t i = 0; good && i < json_array_size(value); i++) {
    char *index = text_format("%zu", i);
    good = search_inner(json_array_get(value, i), name, index, histograms, error);
    free(index);
  }
  return good;
}

bool uhi_read(const char *text, struct histograms *histograms, struct error *error) {
  char *quoted = with_specials_quoted(text);
  json_error_t trouble;
  json_t *root = json_loads(quoted, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &trouble);
  free(quoted);
  if (!root && json_error_code(&trouble) == json_error_stack_overflow)
    return error_set(error, "line %d is nested over %d levels deep", trouble.line, JSON_PARSER_MAX_DEPTH);
  if (!root) return error_set(error, "line %d is not valid JSON: %s", trouble.line, trouble.text);
  bool good = search(root, "", histograms, error);
  json_decref(root);
  return good;
}
