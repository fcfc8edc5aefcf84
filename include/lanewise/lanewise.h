// Lanewise's C API. docs/c-api.md is its guide.
//
// liblanewise_runtime has all but the last section, and liblanewise has everything. Link one of
// them.
//
// Every function may be called from any thread. A handle keeps alive those that it was made from,
// so they may be freed in any order, and freeing null does nothing. A pointer that is returned
// lives as long as the handle that it came from. On failure, an output handle or text is null.

#ifndef LANEWISE_LANEWISE_H
#define LANEWISE_LANEWISE_H

#include <stddef.h>  // NOLINT(modernize-deprecated-headers): this is C.
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif

/// The values are the command line's exit statuses.
typedef enum lanewise_status {
  LANEWISE_OK = 0,
  LANEWISE_FAULT = 1,      ///< The emulator found a kernel wrong.
  LANEWISE_BAD_INPUT = 2,  ///< Malformed or unsupported.
  LANEWISE_FAILED = 3,     ///< A device or internal error.
} lanewise_status;

const char* lanewise_version(void);

/// The diagnostic of the calling thread's last failure. It lives until that thread's next one.
const char* lanewise_last_error(void);

/// Frees the text that a function gave through a `char**`.
void lanewise_text_free(char* text);

// Tensors in host memory: dense and row-major, unless packed. A type has MLIR's name, such as
// "f16".

typedef struct lanewise_tensor lanewise_tensor;

/// Borrows `data`. A view of null serves lanewise_bundle_bind, which reads only types and shapes.
lanewise_status lanewise_tensor_view(const char* type, size_t rank, const int64_t* shape,
                                     const void* data, lanewise_tensor** tensor);
/// Reads a .npy file as `type` (as the file's own if that is null), or a packed .safetensors file.
lanewise_status lanewise_tensor_load(const char* path, const char* type, lanewise_tensor** tensor);
/// Writes a plain tensor as .npy, and a packed one as .safetensors.
lanewise_status lanewise_tensor_save(const lanewise_tensor* tensor, const char* path);
void lanewise_tensor_free(lanewise_tensor* tensor);

const char* lanewise_tensor_type(const lanewise_tensor* tensor);
size_t lanewise_tensor_rank(const lanewise_tensor* tensor);
/// The logical shape, even if packed.
const int64_t* lanewise_tensor_shape(const lanewise_tensor* tensor);
const void* lanewise_tensor_data(const lanewise_tensor* tensor);
size_t lanewise_tensor_bytes(const lanewise_tensor* tensor);
/// The packed layout as JSON, or null for a plain tensor.
const char* lanewise_tensor_layout(const lanewise_tensor* tensor);

// Bundles: compiled functions. Wherever `sizes` is taken, it has one value for each dynamic size,
// and may be null if there are none.

typedef struct lanewise_bundle lanewise_bundle;

typedef enum lanewise_role { LANEWISE_ARGUMENT = 0, LANEWISE_RESULT = 1 } lanewise_role;

#define LANEWISE_MAX_RANK 32

typedef struct lanewise_tensor_info {
  const char* type;
  size_t rank;
  int64_t shape[LANEWISE_MAX_RANK];
  size_t bytes;  ///< In device memory, with any packed layout's padding.
  size_t alignment;
  int is_packed;
} lanewise_tensor_info;

/// Device memory for one call's scratch, each part aligned to 256 bytes. `zeroed` must be all zero
/// before its first use, and every call leaves it so. Calls that may overlap cannot share one.
typedef struct lanewise_scratch {
  void* plain;
  size_t plain_bytes;
  void* zeroed;
  size_t zeroed_bytes;
} lanewise_scratch;

lanewise_status lanewise_bundle_load(const char* folder, lanewise_bundle** bundle);
lanewise_status lanewise_bundle_save(const lanewise_bundle* bundle, const char* folder);
void lanewise_bundle_free(lanewise_bundle* bundle);

const char* lanewise_bundle_target(const lanewise_bundle* bundle);
const char* lanewise_bundle_source(const lanewise_bundle* bundle);
/// All else that there is to know, as the JSON of docs/bundle-format.md.
lanewise_status lanewise_bundle_manifest(const lanewise_bundle* bundle, char** json);

size_t lanewise_bundle_tensor_count(const lanewise_bundle* bundle, lanewise_role role);
size_t lanewise_bundle_size_count(const lanewise_bundle* bundle);
/// Null past the last.
const char* lanewise_bundle_size_name(const lanewise_bundle* bundle, size_t index);

/// Checks arguments' types, shapes and packed layouts, and fills in the sizes that they imply.
lanewise_status lanewise_bundle_bind(const lanewise_bundle* bundle,
                                     const lanewise_tensor* const* arguments, size_t count,
                                     int64_t* sizes);
lanewise_status lanewise_bundle_describe(const lanewise_bundle* bundle, lanewise_role role,
                                         size_t index, const int64_t* sizes,
                                         lanewise_tensor_info* info);
/// Fills in the bytes that a call needs, with null pointers.
lanewise_status lanewise_bundle_scratch(const lanewise_bundle* bundle, const int64_t* sizes,
                                        lanewise_scratch* needed);

/// Stores `plain` as the bundle's kernels read that argument.
lanewise_status lanewise_pack(const lanewise_bundle* bundle, size_t argument,
                              const lanewise_tensor* plain, lanewise_tensor** packed);

// Devices. A stream is a hipStream_t or CUstream, and null is the default one.

typedef struct lanewise_device lanewise_device;

#define LANEWISE_CURRENT_DEVICE (-1)

/// Opens a device that runs code for `target`. `kind` is "hip", "cuda", "emulator" or "auto": a
/// matching GPU, else the emulator. Only liblanewise has the emulator.
lanewise_status lanewise_device_open(const char* kind, const char* target, int ordinal,
                                     lanewise_device** device);
void lanewise_device_free(lanewise_device* device);

/// Has a folder searched for libamdhip64 before the system's are. A copy that the process has
/// already loaded still comes first.
lanewise_status lanewise_add_hip_folder(const char* folder);

/// The architecture of a GPU, such as "gfx942:sramecc+:xnack-".
lanewise_status lanewise_detect_target(const char* kind, int ordinal, char** target);

/// "hip", "cuda" or "emulator".
const char* lanewise_device_kind(const lanewise_device* device);
/// For people: which device it is and, for "auto", why.
const char* lanewise_device_description(const lanewise_device* device);
/// Null, unless "auto" took the emulator for want of a driver on a machine that has a GPU. Show it
/// to the user, who probably expects the GPU.
const char* lanewise_device_warning(const lanewise_device* device);

/// For programs that have no device memory of their own. Zero bytes give null.
lanewise_status lanewise_device_allocate(lanewise_device* device, size_t bytes, void** pointer);
/// No work that uses the memory may be in flight.
lanewise_status lanewise_device_release(lanewise_device* device, void* pointer);
lanewise_status lanewise_device_upload(lanewise_device* device, void* to, const void* from,
                                       size_t bytes);
lanewise_status lanewise_device_download(lanewise_device* device, void* to, const void* from,
                                         size_t bytes);
/// Refuses a stream that is being captured into a graph.
lanewise_status lanewise_device_synchronize(lanewise_device* device, void* stream);
/// Waits for every stream. It invalidates any capture that is in progress.
lanewise_status lanewise_device_synchronize_all(lanewise_device* device);

/// Copies after the work that the stream already has. Pageable memory has been read when this
/// returns. Pinned memory is read later, and a captured graph reads `from` at every replay.
lanewise_status lanewise_device_enqueue_upload(lanewise_device* device, void* to, const void* from,
                                               size_t bytes, void* stream);
lanewise_status lanewise_device_enqueue_zero(lanewise_device* device, void* pointer, size_t bytes,
                                             void* stream);
/// Gives 1 if the stream is being captured into a graph, and else 0.
lanewise_status lanewise_device_is_capturing(lanewise_device* device, void* stream, int* capturing);

// Kernels: bundles that are loaded on a device.

typedef struct lanewise_kernel lanewise_kernel;

/// Refuses a bundle built for another architecture.
lanewise_status lanewise_kernel_load(lanewise_device* device, const lanewise_bundle* bundle,
                                     lanewise_kernel** kernel);
/// No launch of it may be in flight.
void lanewise_kernel_free(lanewise_kernel* kernel);

/// Sets scratch aside for launches of these sizes on one stream. It allocates only to grow, and
/// refuses to while the stream is being captured.
lanewise_status lanewise_kernel_reserve(lanewise_kernel* kernel, const int64_t* sizes,
                                        void* stream);

/// Enqueues a call on device pointers, one for each argument and result. It neither allocates nor
/// synchronises, so it can be captured in a graph. Null `scratch` stands for what was reserved.
lanewise_status lanewise_kernel_launch(const lanewise_kernel* kernel, const int64_t* sizes,
                                       const void* const* arguments, void* const* results,
                                       void* stream, const lanewise_scratch* scratch);

/// Copies host tensors in, packing them if need be, runs, and gives a new tensor for each result.
lanewise_status lanewise_kernel_run(const lanewise_kernel* kernel,
                                    const lanewise_tensor* const* arguments, size_t count,
                                    lanewise_tensor** results);

// The compiler and its tools, which only liblanewise has.

/// `problem` is MLIR text, a size such as "512x14336x4096" or an einsum. `target` may be null if
/// there is a GPU. `options` is null or a null-terminated list of "name=value", with the command
/// line's names: "types=bf16,bf16,f32", "rhs=nk", "set=tile_m=64".
lanewise_status lanewise_compile(const char* problem, const char* target,
                                 const char* const* options, lanewise_bundle** bundle);
/// The same for a file of MLIR text or bytecode.
lanewise_status lanewise_compile_file(const char* path, const char* target,
                                      const char* const* options, lanewise_bundle** bundle);

/// The target that is most like a GPU, by its name and its count of units, such as
/// "mi325x:sramecc+:xnack-" or "mi300x-cpx:sramecc+:xnack-". A null `target` above stands for it.
lanewise_status lanewise_detect_chip(const char* kind, int ordinal, char** target);

/// For caches: it changes whenever the same problem might compile to another bundle.
lanewise_status lanewise_compiler_stamp(char** stamp);

/// The assembly that was emitted with the bundle, or else a disassembly of its code.
lanewise_status lanewise_bundle_assembly(const lanewise_bundle* bundle, char** text);

/// Counters and modelled time, as `lanewise profile --json` gives them.
lanewise_status lanewise_bundle_profile(const lanewise_bundle* bundle, const int64_t* sizes,
                                        char** json);

/// The same, for code that its data steers, as lengths and experts' numbers do. `contents` has an
/// entry for each argument: a plain tensor, or null where the values do not matter.
lanewise_status lanewise_bundle_profile_with(const lanewise_bundle* bundle, const int64_t* sizes,
                                             const lanewise_tensor* const* contents, char** json);

/// Which lane and register hold each element of a matrix instruction's operands, as `lanewise
/// layout` gives it. `format` is "table", "tsv" or "svg".
lanewise_status lanewise_instruction_layout(const char* mnemonic, const char* target,
                                            const char* format, char** text);

/// Runs the `lanewise` command, and gives its exit status.
int lanewise_main(int argc, char** argv);

#ifdef __cplusplus
}
#endif

#endif
