// A loaded module, and the variables that its symbol table lists.
#pragma once
#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "../calls.h"
#include "../runtime.h"

struct Variable {
  std::string name;
  size_t offset, size;
};

struct lk_entry {
  const lk_module *module;
  const lk_kernel *kernel;
};

struct lk_module {
  void *handle;
  char *base;
  size_t size;
  Variable code;                    // its pages
  std::vector<Variable> constants;  // the read-only segments: literals, tables and code
  std::vector<Variable> globals;    // from `base`
  std::vector<Variable> shared;     // from the start of thread-local storage
  std::vector<Variable> guards;     // likewise: whether a shared variable's constructor has run
  std::map<std::string, lk_entry> entries;
};

namespace modules {

inline std::map<void *, lk_module> loaded;

// "kernel<float>(int)::tile" is "tile" to its author.
inline std::string plain_name(const char *symbol) {
  char *demangled =
      symbol[0] == '_' ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr;
  std::string name = demangled ? demangled : symbol;
  free(demangled);
  return name.substr(name.rfind(':') + 1);
}

inline void read_segments(lk_module &module, const char *file) {
  auto *header = reinterpret_cast<const Elf64_Ehdr *>(file);
  auto *segments = reinterpret_cast<const Elf64_Phdr *>(file + header->e_phoff);
  for (auto *segment = segments; segment < segments + header->e_phnum; ++segment) {
    bool is_loaded = segment->p_type == PT_LOAD;
    if (is_loaded) module.size = segment->p_vaddr + segment->p_memsz;
    if (size_t before = segment->p_vaddr % 4096; is_loaded && segment->p_flags & PF_X)
      module.code = {"", segment->p_vaddr - before, segment->p_memsz + before};
    if ((is_loaded && !(segment->p_flags & PF_W)) || segment->p_type == PT_GNU_RELRO)
      module.constants.push_back({"", segment->p_vaddr, segment->p_memsz});
  }
}

inline void read_symbols(lk_module &module, const char *file) {
  auto *header = reinterpret_cast<const Elf64_Ehdr *>(file);
  auto *sections = reinterpret_cast<const Elf64_Shdr *>(file + header->e_shoff);
  for (auto *table = sections; table < sections + header->e_shnum; ++table) {
    if (table->sh_type != SHT_SYMTAB) continue;
    auto *symbols = reinterpret_cast<const Elf64_Sym *>(file + table->sh_offset);
    const char *names = file + sections[table->sh_link].sh_offset;
    for (auto *symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbol; ++symbol) {
      int type = ELF64_ST_TYPE(symbol->st_info);
      if (!symbol->st_size || (type != STT_TLS && type != STT_OBJECT)) continue;
      std::string name = plain_name(names + symbol->st_name);
      if (name.rfind("lk_", 0) == 0 || name.find('.') != name.npos) continue;  // not the user's
      bool is_guard = !strncmp(names + symbol->st_name, "_ZGV", 4) || name == "__tls_guard";
      auto &variables = type != STT_TLS ? module.globals : is_guard ? module.guards : module.shared;
      variables.push_back({name, symbol->st_value, symbol->st_size});
    }
  }
}

inline lk_module *load(const char *path) {
  void *handle = dlopen(path, RTLD_NOW);
  if (!handle) return nullptr;
  if (auto known = loaded.find(handle); known != loaded.end()) return &known->second;
  std::ostringstream contents;
  link_map *map;
  if (!(contents << std::ifstream(path, std::ios::binary).rdbuf())) return nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, &map)) return nullptr;
  lk_module &module = loaded[handle];
  module.handle = handle;
  module.base = reinterpret_cast<char *>(map->l_addr);
  std::string file = contents.str();
  read_segments(module, file.data());
  read_symbols(module, file.data());
  return &module;
}

inline const lk_entry *find_entry(lk_module &module, const std::string &name) {
  void *kernel = dlsym(module.handle, ("lk_entry_" + name).c_str());
  return kernel ? &(module.entries[name] = {&module, static_cast<lk_kernel *>(kernel)}) : nullptr;
}

// Where the module's shared variables are, for this host thread.
inline char *shared_base(const lk_entry &entry) {
  entry.kernel->touch_shared();
  char *base = nullptr;
  dlinfo(entry.module->handle, RTLD_DI_TLS_DATA, &base);
  return base;
}

}  // namespace modules
