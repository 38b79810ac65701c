#include "inject/kernels/host/builds.h"

#include "base/clock.h"
#include "base/invariant.h"
#include "inject/kernels/host/culprits.h"
#include "inject/kernels/host/driver.h"
#include "inject/kernels/host/linker.h"
#include "inject/kernels/host/patches.h"
#include "inject/kernels/host/stored_images.h"

#include <dlfcn.h>
#include <stdlib.h>

// A process waits for another's build for this many times the assembler's limit, since a build may run it
// often.
enum { PATIENCE_WITH_OTHERS = 4 };
// The search for the kernels that the assembler fails on stops narrowing after this many times its limit.
enum { PATIENCE_WITH_SEARCH = 2 };

// Another build of the checker may instrument differently, so this is a part of every image's name.
static struct digest checkers_digest;

// The file is read at once, since it may be replaced while the program runs.
__attribute__((constructor)) static void digest_checker(void) {
  Dl_info own;
  if (dladdr(&checkers_digest, &own)) checkers_digest = digest_of_file(own.dli_fname);
}

struct digest builds_name(const struct build_request *request) {
  const struct control *control = recorder->control();
  const struct sources *sources = request->sources;
  char *settings = text_format(
      "%s %u %d %u %s\n%s\n%s\n%s\n%s", assembler_identity().text, request->architecture, sources->linked,
      control->instrument, request->options.for_original, control->kernel_filter, control->kernel_exclusions,
      text_or(request->why_not_ptx, ""), text_or(request->why_not_patched, ""));
  struct digest name = digest_of_text(settings, &checkers_digest);
  free(settings);
  name = digest_of(part_content(&sources->machine_code), &name);
  LIST_EACH (part, sources->parts) name = digest_of(part_content(part), &name);
  return name;
}

// The request's parts that are PTX. Each becomes a unit.
typedef LIST(const struct part *) part_list;
typedef LIST(struct assembly) assembly_list;

struct build {
  struct recipe recipe;
  part_list parts;
  struct error error;         // why its PTX has failed
  struct slice original;      // the program's own machine code, once it is known
  struct unit_code assembled; // holds that, where the program has only PTX
  struct image *patched;      // NULL until that way has been tried
};

static void free_assemblies(assembly_list *assemblies) {
  LIST_EACH (assembly, *assemblies) assembly_free(assembly);
  free(assemblies->items);
}

// Runs the assembler. Gives the first assembly that failed, or NULL.
static const struct assembly *assemble(struct build *build, const assembly_list *assemblies) {
  assembler_run(assemblies->items, assemblies->count);
  LIST_EACH (assembly, *assemblies) {
    if (!assembly->failure) continue;
    recorder->log("kernel checker: of an image of %s, %s", build->recipe.request->file, assembly->failure);
    error_set(&build->error, "%s", assembly->failure);
    return assembly;
  }
  return NULL;
}

// Makes one cubin of assemblies that have all succeeded. Its bytes are NULL on failure.
static struct unit_code join(struct build *build, const assembly_list *assemblies) {
  const struct sources *sources = build->recipe.request->sources;
  ASSERT_OR_RETURN(assemblies->count, (struct unit_code){0}); // sources have at least one part of PTX
  if (!sources->linked) {
    struct unit_code cubin = assemblies->items[0].cubin;
    assemblies->items[0].cubin = (struct unit_code){0};
    return cubin;
  }
  struct unit_code cubin = linker_link(sources, assemblies->items, &build->error);
  if (!cubin.bytes) build->recipe.had_bad_luck = true; // the linker needs a context, and may read files
  return cubin;
}

// Assembles the program's own PTX as the driver would. The assemblies are to be freed either way.
static bool assemble_original(struct build *build, assembly_list *assemblies) {
  const struct build_request *request = build->recipe.request;
  LIST_EACH (part, build->parts)
    *LIST_ADD(*assemblies) =
        (struct assembly){part_content(*part), request->architecture, request->sources->linked,
                          .options = request->options.for_original};
  const struct assembly *failed = assemble(build, assemblies);
  if (failed && !assembly_would_repeat(failed)) build->recipe.had_bad_luck = true;
  return !failed;
}

static bool find_original(struct build *build) {
  const struct part *given = &build->recipe.request->sources->machine_code;
  if (given->content) {
    build->original = part_content(given);
    return true;
  }
  assembly_list originals = {0};
  if (assemble_original(build, &originals)) build->assembled = join(build, &originals);
  free_assemblies(&originals);
  build->original = (struct slice){build->assembled.bytes, build->assembled.length};
  return build->assembled.bytes != NULL;
}

// Patches the machine code, if that is allowed and has not been tried yet.
static void try_machine_code(struct build *build) {
  if (build->patched || recorder->control()->instrument == INSTRUMENT_PTX) return;
  if (patches_are_wanted(build->original))
    build->patched = patches_make(build->recipe.request, build->original, &build->recipe.had_bad_luck);
}

// PTX has more checks, so it gives way only to machine code in which no kernel goes without.
static bool is_all_patched(struct build *build) {
  try_machine_code(build);
  return build->patched && !build->patched->why_unchecked && !build->patched->left_out.count;
}

// One try at the image.
struct draft {
  struct image *image;
  unit_code_list texts;     // one for each unit
  assembly_list assemblies; // likewise
};

static void free_draft(struct draft *draft) {
  if (draft->image) image_free(draft->image);
  LIST_EACH (text, draft->texts) free(text->bytes);
  free(draft->texts.items);
  free_assemblies(&draft->assemblies);
}

static bool instrument_parts(struct build *build, struct draft *draft) {
  const struct build_request *request = build->recipe.request;
  for (size_t i = 0; i < build->parts.count; i++) {
    struct unit_code text = drafts_instrument(&build->recipe, build->parts.items[i], i, NULL, &build->error);
    if (!text.bytes) return false;
    *LIST_ADD(draft->texts) = text;
    *LIST_ADD(draft->assemblies) = drafts_assembly(&build->recipe, text);
    struct checked_unit *unit = image_add_unit(draft->image, &request->name, request->file);
    if (!ptx_instrumenter.read_manifest(text, &unit->manifest))
      return error_set(&build->error, "its manifest is unreadable");
    recorder->log("kernel checker: rewrote %s of %s, as unit %s with %zu sites", ptx_instrumenter.name,
                  unit->file, unit->id.text, unit->manifest.sites.count);
  }
  return true;
}

// Changes the recipe after the assembler has failed on a draft. False if nothing is left to try.
//
// The instrumenter's safer way comes first, but it does not make the work any smaller. Then comes the machine
// code. Last, the kernels that fail by themselves are left out.
static bool mend_recipe(struct build *build, const struct draft *draft, const struct assembly *failed) {
  struct recipe *recipe = &build->recipe;
  if (failed->outcome == ASSEMBLY_NOT_RUN || recipe->left_out.count) return false;
  if (!recipe->is_retry && (failed->outcome == ASSEMBLY_REFUSED || failed->outcome == ASSEMBLY_CRASHED)) {
    recipe->is_retry = true;
    return true;
  }
  if (is_all_patched(build)) return false;
  double deadline =
      clock_seconds() + (double)(PATIENCE_WITH_SEARCH * assembler_time_limit(failed->ptx.length));
  for (size_t i = 0; i < build->parts.count; i++)
    if (draft->assemblies.items[i].failure)
      culprits_find(recipe, build->parts.items[i], i, &draft->image->units.items[i]->manifest, deadline);
  return recipe->left_out.count > 0;
}

static char *all_remarks(const assembly_list *assemblies) {
  char *remarks = NULL;
  LIST_EACH (assembly, *assemblies) text_append(&remarks, "%s\n", assembly->remarks);
  return remarks;
}

// A cubin does not give the frames of its functions, so the original is assembled to learn them.
static bool measure_stack_growth(struct build *build, const struct draft *draft) {
  assembly_list originals = {0};
  bool is_assembled = assemble_original(build, &originals);
  if (is_assembled) {
    char *before = all_remarks(&originals);
    char *after = all_remarks(&draft->assemblies);
    draft->image->stack_growth = stack_growth_between(before, after);
    free(before);
    free(after);
  }
  free_assemblies(&originals);
  return is_assembled;
}

static bool finish_draft(struct build *build, const struct draft *draft) {
  draft->image->cubin = join(build, &draft->assemblies);
  if (!draft->image->cubin.bytes) return false;
  return !image_may_recurse(draft->image) || measure_stack_growth(build, draft);
}

enum draft_outcome { DRAFT_IS_GOOD, DRAFT_NEEDS_ANOTHER, DRAFT_HAS_FAILED };

static enum draft_outcome complete_draft(struct build *build, struct draft *draft) {
  if (!instrument_parts(build, draft)) return DRAFT_HAS_FAILED;
  if (!image_count_checked_kernels(draft->image)) {
    error_set(&build->error, "its object has no PTX");
    return DRAFT_HAS_FAILED;
  }
  const struct assembly *failed = assemble(build, &draft->assemblies);
  if (!failed) return finish_draft(build, draft) ? DRAFT_IS_GOOD : DRAFT_HAS_FAILED;
  if (mend_recipe(build, draft, failed)) return DRAFT_NEEDS_ANOTHER;
  if (!assembly_would_repeat(failed)) build->recipe.had_bad_luck = true;
  return DRAFT_HAS_FAILED;
}

static bool has_part_without_ptx(const struct build *build) {
  return build->parts.count < build->recipe.request->sources->parts.count;
}

// NULL if it cannot be made.
static struct image *make_from_ptx(struct build *build) {
  const struct build_request *request = build->recipe.request;
  build->recipe.registers = registers_read_limits(build->original);
  build->recipe.assembler_options = text_copy(request->options.for_checked);
  if (request->sources->linked)
    text_append(&build->recipe.assembler_options, " --device-function-maxrregcount=%u",
                build->recipe.registers.of_functions);

  struct image *image = NULL;
  for (enum draft_outcome outcome = DRAFT_NEEDS_ANOTHER; outcome == DRAFT_NEEDS_ANOTHER;) {
    struct draft draft = {.image = NEW(struct image)};
    draft.image->linked = request->sources->linked;
    draft.image->has_unchecked_part = has_part_without_ptx(build);
    outcome = complete_draft(build, &draft);
    if (outcome == DRAFT_IS_GOOD) {
      image = draft.image;
      draft.image = NULL;
    }
    free_draft(&draft);
  }
  return image;
}

static bool names_a_file(const struct sources *sources) {
  LIST_EACH (part, sources->parts)
    if (part->is_path) return true;
  return false;
}

// Takes over `why`.
static struct image *unchecked_image(char *why) {
  struct image *image = NEW(struct image);
  image->why_unchecked = why;
  return image;
}

// Takes over `why_not_ptx`, which is NULL if the user chose machine code.
static struct image *make_from_machine_code(struct build *build, char *why_not_ptx) {
  try_machine_code(build);
  struct image *image = build->patched;
  build->patched = NULL;
  if (!image && why_not_ptx) return unchecked_image(why_not_ptx);
  if (!image) return unchecked_image(text_copy("its machine code lists no kernel to check"));
  image->why_not_ptx = why_not_ptx;
  return image;
}

static struct image *make_image(struct build *build) {
  const struct build_request *request = build->recipe.request;
  if (!find_original(build)) return unchecked_image(text_format(CHECKS_NOT_ADDED "%s", build->error.message));
  if (recorder->control()->instrument == INSTRUMENT_MACHINE_CODE) return make_from_machine_code(build, NULL);
  if (request->why_not_ptx) return make_from_machine_code(build, text_copy(request->why_not_ptx));
  if (has_part_without_ptx(build) && is_all_patched(build))
    return make_from_machine_code(build, text_copy("its image is linked with code that has no PTX"));

  struct image *image = make_from_ptx(build);
  if (!image) image = make_from_machine_code(build, text_format(CHECKS_NOT_ADDED "%s", build->error.message));
  if (!image->is_machine_code) {
    image->left_out = build->recipe.left_out;
    build->recipe.left_out = (left_out_list){0};
  }
  return image;
}

static void free_build(struct build *build) {
  if (build->patched) image_free(build->patched);
  images_free_left_out(&build->recipe.left_out);
  registers_free(&build->recipe.registers);
  free(build->recipe.assembler_options);
  free(build->assembled.bytes);
  free(build->parts.items);
}

// A failure is stored too, so that the next run does not wait for it again.
static struct image *make_and_store(const struct build_request *request) {
  struct build build = {.recipe.request = request};
  LIST_EACH (part, request->sources->parts)
    if (part->type == ABI_INPUT_PTX) *LIST_ADD(build.parts) = part;
  struct image *image = make_image(&build);
  // A file that is linked in may have changed by the next run.
  if (!build.recipe.had_bad_luck && !names_a_file(request->sources))
    stored_images_write(&request->name, image);
  free_build(&build);
  return image;
}

static size_t size_of(const struct sources *sources) {
  size_t bytes = 0;
  LIST_EACH (part, sources->parts) bytes += part->bytes;
  return bytes;
}

// The ranks of a job all load the same image at once. One makes it, and the others wait and then read it.
struct image *builds_get(const struct build_request *request) {
  struct image *image = stored_images_read(&request->name, request->file);
  if (image) return image;
  unsigned long patience = PATIENCE_WITH_OTHERS * assembler_time_limit(size_of(request->sources));
  int claim = cache_claim(&request->name, patience);
  image = stored_images_read(&request->name, request->file);
  if (!image) image = make_and_store(request);
  cache_release(&request->name, claim);
  return image;
}
