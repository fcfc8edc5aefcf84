// Anyone's kernel on the emulator, from C. Only liblanewise has these. docs/emulator.md is their
// guide, and lanewise.h says how errors and text are handled.

#ifndef LANEWISE_EMULATE_H
#define LANEWISE_EMULATE_H

#include <lanewise/lanewise.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Host memory that the kernel may use. Buffers must not overlap: to alias, point twice into one.
typedef struct lanewise_host_buffer {
  const char* name;  ///< For findings.
  void* data;
  size_t bytes;
  int is_read_only;
} lanewise_host_buffer;

#define LANEWISE_NO_BUFFER ((size_t)-1)

/// A scalar if it has `scalar_bytes`, and otherwise a pointer.
typedef struct lanewise_host_argument {
  const char* name;  ///< For errors.
  const void* scalar;
  size_t scalar_bytes;
  size_t buffer;  ///< An index into the buffers, or LANEWISE_NO_BUFFER for a null pointer.
  size_t start;   ///< The byte of that buffer that it points to.
} lanewise_host_argument;

/// A kernel of a linked HSA code object, or of PTX text.
typedef struct lanewise_code {
  const void* image;
  size_t bytes;
  const char* kernel;  ///< May be null if there is only one.
  const char* target;  ///< Null for the default chip of the code's architecture.
} lanewise_code;

enum {
  LANEWISE_RUN = 1,  ///< Without it, no buffer changes.
  LANEWISE_SANITIZE = 2,
  LANEWISE_PROFILE = 4,
  LANEWISE_PROFILE_PAGE = 8,  ///< Also gives the profile's HTML page, under the key "page".
};

typedef struct lanewise_emulation {
  lanewise_code code;
  uint32_t grid[3], block[3];  ///< Workgroups, and work-items in each.
  uint32_t shared_bytes;       ///< Dynamic LDS.
  const lanewise_host_buffer* buffers;
  size_t buffer_count;
  const lanewise_host_argument* arguments;
  size_t argument_count;
  unsigned flags;
  uint64_t
      max_instructions;  ///< Per workgroup, before it is taken to loop for ever. 0: the default.
  /// Receives what the kernel prints, on the calling thread. May be null.
  void (*print)(const char* text, size_t bytes, void* context);
  void* print_context;
} lanewise_emulation;

/// Gives what `lanewise launch --json` does. The sanitizer's findings are there, and are no
/// failure.
lanewise_status lanewise_emulate(const lanewise_emulation* emulation, char** json);

/// A kernel's registers, scratch, largest workgroup, and the bytes of each of its parameters.
lanewise_status lanewise_code_describe(const lanewise_code* code, char** json);

/// A chip's name, architecture, wave size, units, registers and LDS.
lanewise_status lanewise_target_describe(const char* target, char** json);

#ifdef __cplusplus
}
#endif

#endif
