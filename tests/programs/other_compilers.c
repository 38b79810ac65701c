// Calls libomptarget as Clang 14 and 22 do, which the tests have no compiler for. usage: other_compilers
// 14|22 [shared]
#include <stdint.h>
#include <stdlib.h>

enum { TO = 0x1, PRESENT = 0x1000, ATTACH = 0x4000 };
enum { REQUIRES_NOTHING = 0x1, REQUIRES_SHARED_MEMORY = 0x8 };

void begin(void *, int64_t, int32_t, void **, void **, int64_t *, int64_t *, void *,
           void *) __asm__("__tgt_target_data_begin_mapper");
int launch(void *, int64_t, void *, int32_t, void **, void **, int64_t *, int64_t *, void *, void *, int32_t,
           int32_t) __asm__("__tgt_target_teams_mapper");
void require(int64_t) __asm__("__tgt_register_requires");

int main(int argc, char **argv) {
  require(argc > 2 ? REQUIRES_SHARED_MEMORY : REQUIRES_NOTHING);
  void **owner = malloc(16), *data = *owner = malloc(800);
  if (argc > 1 && atol(argv[1]) == 14) {
    launch(NULL, 0, NULL, 1, &data, &data, &(int64_t){800}, &(int64_t){TO | PRESENT}, NULL, NULL, 1, 1);
  } else {
    begin(NULL, 0, 1, (void *[]){owner}, (void *[]){owner}, &(int64_t){16}, &(int64_t){TO}, NULL, NULL);
    begin(NULL, 0, 2, (void *[]){data, owner}, (void *[]){data, data}, (int64_t[]){800, 8},
          (int64_t[]){TO, ATTACH}, NULL, NULL);
  }
  free(data), free(owner);
}
