#include "analyse/model/order/uses.h"

#include "base/invariant.h"

#include <stdlib.h>

enum {
  MOST_PLACES_SEARCHED = 2048, // for one access
  MOST_SIBLINGS_SEARCHED = 8,  // for a place that has the very same region; a duplicate does no harm
  MOST_EQUAL_WRITES = 16,      // that are passed over in search of an older write of other values
};

// One access of one operation.
struct use {
  struct operation *operation;
  struct place *place; // NULL once it has been taken out of its series
  struct use *older, *newer;
  struct use *next_of_operation;
  uint64_t content;
  uint8_t mode;
};

// The uses of a region by one track in one mode, in order of time.
struct series {
  struct use *newest;
  uint64_t newest_time;
  uint32_t track;
  uint8_t mode;
};

// A region that has uses. Its siblings have the same start and class.
struct place {
  struct region region;
  LIST(struct series) series;
  struct place *previous_sibling, *next_sibling;
};

static uint64_t time_of(const struct use *use) { return use->operation->onset.point.time; }

// ---- Places

static unsigned class_of(const struct region *region) {
  unsigned bits = 64 - (unsigned)__builtin_clzll(region->end - region->start);
  return (bits - 1) / BITS_A_CLASS;
}

static uint64_t longest_in_class(unsigned size_class) {
  unsigned bits = (size_class + 1) * BITS_A_CLASS;
  return bits >= 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
}

static struct place *place_of(struct uses *uses, const struct region *region) {
  struct rangemap *places = &uses->classes[class_of(region)];
  struct place *first = rangemap_get(places, region->start);
  struct place *place = first;
  for (int i = 0; place && i < MOST_SIBLINGS_SEARCHED; i++, place = place->next_sibling)
    if (region_equals(&place->region, region)) return place;

  place = NEW(struct place);
  place->region = *region;
  place->next_sibling = first;
  if (first) first->previous_sibling = place;
  rangemap_put(places, region->start, place);
  return place;
}

static void remove_if_unused(struct uses *uses, struct place *place) {
  if (place->series.count) return;
  struct rangemap *places = &uses->classes[class_of(&place->region)];
  if (place->next_sibling) place->next_sibling->previous_sibling = place->previous_sibling;
  if (place->previous_sibling)
    place->previous_sibling->next_sibling = place->next_sibling;
  else if (place->next_sibling)
    rangemap_put(places, place->region.start, place->next_sibling);
  else
    rangemap_remove(places, place->region.start);
  free(place->series.items);
  free(place);
}

// ---- Series

// NULL if the place has none for this use yet.
static struct series *series_of(const struct use *use) {
  LIST_EACH (series, use->place->series)
    if (series->track == use->operation->onset.point.track && series->mode == use->mode) return series;
  return NULL;
}

static void set_newest(struct series *series, struct use *use) {
  series->newest = use;
  series->newest_time = time_of(use);
}

// The place's last series takes its position.
static void remove_series(struct place *place, struct series *series) {
  for (struct use *use = series->newest; use; use = use->older) use->place = NULL;
  *series = place->series.items[--place->series.count];
}

static void link_use(struct use *use) {
  struct series *series = series_of(use);
  if (!series) {
    series = LIST_ADD(use->place->series);
    *series = (struct series){.track = use->operation->onset.point.track, .mode = use->mode};
  }
  use->older = series->newest;
  while (use->older && time_of(use->older) > time_of(use)) {
    use->newer = use->older;
    use->older = use->older->older;
  }
  if (use->older) use->older->newer = use;
  if (use->newer)
    use->newer->older = use;
  else
    set_newest(series, use);
}

static void unlink_use(struct uses *uses, struct use *use) {
  if (use->older) use->older->newer = use->newer;
  if (use->newer) {
    use->newer->older = use->older;
    return;
  }
  struct place *place = use->place;
  struct series *series = series_of(use);
  ASSERT(series && series->newest == use);
  if (use->older) {
    set_newest(series, use->older);
    return;
  }
  remove_series(place, series);
  remove_if_unused(uses, place);
}

// ---- The search

struct search {
  struct uses *uses;
  const struct operation *operation;
  const struct access *access;
  race_handler *handler;
  void *context;
  size_t places_seen;
};

static bool modes_conflict(uint8_t a, uint8_t b) {
  return ((a | b) & ACCESS_WRITES) && !(a & b & ACCESS_IS_ATOMIC);
}

static bool follows(const struct operation *later, const struct operation *earlier) {
  return onset_follows(&later->onset, earlier->onset.point.track, earlier->onset.point.time);
}

static bool writes_the_same(const struct search *search, const struct use *use) {
  return use->content && use->content == search->access->content;
}

static struct racing_access racing_access_of(const struct operation *operation, uint8_t mode) {
  struct racing_access access = {operation->label, operation->onset.point.time, operation->onset.point.track};
  access.label.side.mode = mode;
  return access;
}

// For a use that nothing orders. False if its region has no byte in common with the access.
static bool report_if_overlapping(const struct search *search, const struct use *use) {
  struct race race;
  enum region_relation relation = region_compare(&search->access->region, &use->place->region, &race.bytes);
  if (relation == REGIONS_ARE_TOO_INTRICATE) search->uses->has_given_up = true;
  if (relation != REGIONS_OVERLAP) return false;

  struct racing_access added = racing_access_of(search->operation, search->access->mode);
  struct racing_access found = racing_access_of(use->operation, use->mode);
  bool came_late = added.time < found.time;
  race.earlier = came_late ? added : found;
  race.later = came_late ? found : added;
  search->handler(search->context, &race, came_late ? &use->operation->onset : &search->operation->onset);
  return true;
}

static void search_series(const struct search *search, const struct series *series) {
  const struct operation *operation = search->operation;
  if (series->track == operation->onset.point.track || !modes_conflict(series->mode, search->access->mode) ||
      onset_follows(&operation->onset, series->track, series->newest_time))
    return;

  int equal_writes = 0;
  for (const struct use *use = series->newest; use && !follows(operation, use->operation); use = use->older) {
    if (follows(use->operation, operation)) continue;
    if (writes_the_same(search, use)) {
      if (++equal_writes == MOST_EQUAL_WRITES) return;
      continue;
    }
    if (!report_if_overlapping(search, use) || time_of(use) < operation->onset.point.time) return;
  }
}

// Whether it can race with no access that is still to come.
static bool is_spent(const struct search *search, const struct series *series) {
  return onset_host_knew(&search->uses->oldest_open->onset, series->track, series->newest_time);
}

// It may remove the place.
static void search_place(struct search *search, struct place *place) {
  search->places_seen++;
  if (place->region.end <= search->access->region.start) return;
  for (size_t i = place->series.count; i-- > 0;) {
    struct series *series = &place->series.items[i];
    search_series(search, series);
    if (is_spent(search, series)) remove_series(place, series);
  }
  remove_if_unused(search->uses, place);
}

static void search_class(struct search *search, unsigned size_class) {
  const struct region *region = &search->access->region;
  uint64_t longest = longest_in_class(size_class);
  uint64_t from = region->start > longest ? region->start - longest : 0;
  for (;;) {
    struct rangemap_entry entry = rangemap_at_or_above(&search->uses->classes[size_class], from);
    if (!entry.value || entry.key >= region->end) return;
    for (struct place *place = entry.value, *next; place; place = next) {
      if (search->places_seen >= MOST_PLACES_SEARCHED) {
        search->uses->has_given_up = true;
        return;
      }
      next = place->next_sibling;
      search_place(search, place);
    }
    from = entry.key + 1;
  }
}

// This spares programs with one stream, and those that wait often, from searching at all.
static bool follows_all_uses(const struct uses *uses, const struct operation *operation) {
  for (uint32_t track = 0; track < uses->newest_by_track.count; track++) {
    if (track == operation->onset.point.track) continue;
    if (!onset_follows(&operation->onset, track, uses->newest_by_track.items[track])) return false;
  }
  return true;
}

void uses_add(struct uses *uses, struct operation *operation, const struct access *access,
              race_handler *handler, void *context) {
  if (!follows_all_uses(uses, operation)) {
    if (operation->onset.point.time < uses->oldest_open->onset.point.time) uses->has_given_up = true;
    struct search search = {uses, operation, access, handler, context, .places_seen = 0};
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++)
      if (uses->classes[size_class].count) search_class(&search, size_class);
  }

  struct use *use = NEW(struct use);
  *use = (struct use){.operation = operation,
                      .place = place_of(uses, &access->region),
                      .next_of_operation = operation->uses,
                      .content = access->content,
                      .mode = access->mode};
  operation->uses = use;
  link_use(use);
  uses->count++;

  const struct point *point = &operation->onset.point;
  while (uses->newest_by_track.count <= point->track) (void)LIST_ADD(uses->newest_by_track);
  uint64_t *newest = &uses->newest_by_track.items[point->track];
  if (point->time > *newest) *newest = point->time;
}

// ---- Forgetting

void uses_remove(struct uses *uses, const struct clocks *clocks, struct operation *operation) {
  while (operation->uses) {
    struct use *use = operation->uses;
    operation->uses = use->next_of_operation;
    if (use->place) {
      // A newer use of its series would race with all that this one does.
      if (!use->newer && !clocks_is_awaited(clocks, &operation->onset.point)) uses->has_given_up = true;
      unlink_use(uses, use);
    }
    free(use);
    uses->count--;
  }
}

void uses_free(struct uses *uses) {
  ASSERT(!uses->count);
  for (size_t i = 0; i < SIZE_CLASSES; i++) rangemap_free(&uses->classes[i], NULL);
  free(uses->newest_by_track.items);
}
