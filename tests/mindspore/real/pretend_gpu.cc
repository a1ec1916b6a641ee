// Preloaded into MindSpore 2.0.0, whose debugger stays off on a CPU, this has it take the CPU for a GPU.
//
// The graphs, the pauses, the choice and the names of what is captured, the watchpoints and the gRPC client
// all remain MindSpore's. Three things are supplied here: the device's name, its copy of a tensor to the
// host, and its farewell. The symbols and the two layouts are those of that release's wheel for x86-64.
#define _GLIBCXX_USE_CXX11_ABI 0
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

using std::shared_ptr;
using std::string;
using Shape = std::vector<int64_t>;

#define DEBUGGER "_ZN9mindspore8Debugger"
#define CPU_ADDRESS "9mindspore6device3cpu16CPUDeviceAddress"

// Python loads MindSpore's libraries privately, so RTLD_NEXT would not find them.
template <typename T>
static T *real(const char *symbol) {
  static void *backend = dlopen("libmindspore_backend.so", RTLD_LAZY | RTLD_NOLOAD);
  void *found = backend ? dlsym(backend, symbol) : nullptr;
  if (!found) abort();
  return reinterpret_cast<T *>(found);
}

static void *debugger() { return real<shared_ptr<void>()>(DEBUGGER "11GetInstanceEv")().get(); }

// ---- The copy to the host

struct OnDevice {
  void *unused[5];
  const char *elements;
  size_t bytes;
};

// As the debugger keeps a tensor.
struct Captured {
  char *elements;
  uint64_t bytes;
  unsigned dtype;
  size_t element_bytes;
  Shape shape;
  string name;
  uint64_t slot;
  unsigned offline[3], root;
  bool is_output;
  int place;
  string time, format;
  shared_ptr<char[]> storage;
};

// In the order of the protocol's numbers.
static const std::vector<string> dtypes = {"",        "bool",    "int8",   "int16",  "int32",
                                           "int64",   "uint8",   "uint16", "uint32", "uint64",
                                           "float16", "float32", "float64"};

// Like a GPU's, it keeps a tensor that it has already.
static bool capture(const OnDevice *address, const string &name, int place, const string &format,
                    const Shape &shape, int type, size_t slot, bool keeps_previous, unsigned root,
                    bool replaces, bool) {
  if (!replaces &&
      real<bool(void *, const string &)>(DEBUGGER "21TensorExistsInCurrentERKSs")(debugger(), name))
    return true;
  auto dtype = std::find(dtypes.begin(), dtypes.end(),
                         real<string(int, bool)>("_ZN9mindspore14TypeIdToStringENS_6TypeIdEb")(type, true));
  if (dtype == dtypes.end()) return false;
  size_t each = real<size_t(int)>("_ZN9mindspore8abstract10TypeIdSizeENS_6TypeIdE")(type), bytes = each;
  for (int64_t size : shape) bytes *= size;
  if (!address->elements || address->bytes < bytes) return false;
  shared_ptr<char[]> storage(new char[bytes]);
  std::copy_n(address->elements, bytes, storage.get());
  auto tensor = std::make_shared<Captured>(Captured{storage.get(),
                                                    bytes,
                                                    unsigned(dtype - dtypes.begin()),
                                                    each,
                                                    shape,
                                                    name,
                                                    slot,
                                                    {},
                                                    root,
                                                    true,
                                                    place,
                                                    "",
                                                    format,
                                                    storage});
  return real<bool(void *, const shared_ptr<Captured> &, bool)>(
      DEBUGGER "13LoadNewTensorERKSt10shared_ptrINS_10TensorDataEEb")(debugger(), tensor, keeps_previous);
}

// A CPU's method for this does nothing, and has no symbol. It follows DumpMemToFile in the table.
static void install_capture() {
  void **entry = real<void *>("_ZTVN" CPU_ADDRESS "E");
  while (*entry++ != real<void>("_ZNK" CPU_ADDRESS "13DumpMemToFileERKSsS4_RKSt6vectorIlSaIlEENS_6TypeIdEb"))
    continue;
  uintptr_t page = getpagesize();
  if (mprotect(reinterpret_cast<void *>(uintptr_t(entry) / page * page), page, PROT_READ | PROT_WRITE))
    abort();
  *entry = reinterpret_cast<void *>(capture);
}

// ---- The device's name: the debugger's is always "GPU", and the context's while a graph runs.

#define INIT DEBUGGER "4InitEjSs"
void init(void *self, unsigned device, string) asm(INIT);
void init(void *self, unsigned device, string) {
  install_capture();
  real<decltype(init)>(INIT)(self, device, "GPU");
}

// With no setter, the context does not look for the device's libraries.
static void name_device(const string &name) {
  void **setter = real<void *>("_ZN9mindspore9MsContext6seter_E"), *saved = *setter;
  *setter = nullptr;
  real<void(void *, const string &)>("_ZN9mindspore9MsContext24SetDeviceTargetFromInnerERKSs")(
      real<shared_ptr<void>()>("_ZN9mindspore9MsContext11GetInstanceEv")().get(), name);
  *setter = saved;
}

static std::atomic<intptr_t> debug_actor;  // somewhere in the code that calls the debugger

#define BEGIN_RUN                                                                                        \
  DEBUGGER                                                                                               \
  "23PreExecuteGraphDebuggerERKSt6vectorISt10shared_ptrINS_7session11KernelGraphEESaIS5_EERKS1_IS2_INS_" \
  "7AnfNodeEESaISB_EE"
void begin_run(void *self, void *graphs, void *parameters) asm(BEGIN_RUN);
void begin_run(void *self, void *graphs, void *parameters) {
  debug_actor = intptr_t(__builtin_return_address(0));
  name_device("GPU");
  real<decltype(begin_run)>(BEGIN_RUN)(self, graphs, parameters);
}

#define COUNT_RUN DEBUGGER "16UpdateStepNumGPUEv"
void count_run(void *self) asm(COUNT_RUN);
void count_run(void *self) {
  real<decltype(count_run)>(COUNT_RUN)(self);
  name_device("CPU");
}

// Only that code is told of a GPU. The rest must go on running kernels on the CPU.
#define DEVICE_TYPE "_ZN9mindspore6device19GetDeviceTypeByNameERKSs"
int device_type(const string &name) asm(DEVICE_TYPE);
int device_type(const string &name) {
  bool is_debug_actor = std::abs(intptr_t(__builtin_return_address(0)) - debug_actor) < 16384;
  return real<decltype(device_type)>(DEVICE_TYPE)(is_debug_actor ? "GPU" : name);
}

// The real one would open the device.
unsigned rank() asm(DEBUGGER "9GetRankIDEv");
unsigned rank() { return 0; }

// ---- A GPU says this as it is released. The script calls it.

extern "C" void say_farewell() {
  real<void(void *, bool)>(DEBUGGER "15SetTrainingDoneEb")(debugger(), true);
  real<bool(void *, bool)>(DEBUGGER "12SendMetadataEb")(debugger(), false);
}
