// A thin C++17 wrapper of pw.h. Errors are returned, as there.

#ifndef PW_PW_HPP
#define PW_PW_HPP

#include "pw/pw.h"

#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

namespace pw::api {

/// Why this thread's last failed call failed.
inline std::string_view error() { return pw_error(); }

/// Describes memory on the CPU. The shape, and any strides, must outlive it.
template <typename T>
DLTensor view(const T *data, int rank, const int64_t *shape,
              const int64_t *strides = nullptr) {
  static_assert(std::is_signed_v<T> || std::is_same_v<T, bool>);
  constexpr uint8_t code = std::is_same_v<T, bool>       ? 6
                           : std::is_floating_point_v<T> ? kDLFloat
                                                         : kDLInt;
  return {const_cast<T *>(data),
          {kDLCPU, 0},
          rank,
          {code, 8 * sizeof(T), 1},
          const_cast<int64_t *>(shape),
          const_cast<int64_t *>(strides),
          0};
}

/// Keeps its module alive. It tests false if making it failed.
class Function {
public:
  Function(std::shared_ptr<pw_module> module, pw_function *function)
      : module(std::move(module)), function(function) {}

  explicit operator bool() const { return function != nullptr; }
  pw_function *get() const { return function; }

  Function grad(const std::vector<int64_t> &wrt) const {
    return {module, function ? pw_grad(function, wrt.data(), wrt.size()) : nullptr};
  }
  Function vjp(const std::vector<int64_t> &wrt) const {
    return {module, function ? pw_vjp(function, wrt.data(), wrt.size()) : nullptr};
  }

  std::optional<std::vector<pw_type>>
  infer(const std::vector<DLTensor> &arguments) const {
    std::vector<pw_type> types(pw_result_count(function));
    if (pw_infer(function, arguments.data(), arguments.size(), types.data(),
                 types.size()))
      return std::nullopt;
    return types;
  }

  /// Takes braced lists, or any containers with `data` and `size`.
  template <typename Arguments = std::initializer_list<DLTensor>,
            typename Results = std::initializer_list<DLTensor>>
  [[nodiscard]] bool call(const Arguments &arguments, const Results &results,
                          void *stream = nullptr) const {
    return !pw_call_on_stream(function, std::data(arguments),
                              std::size(arguments), std::data(results),
                              std::size(results), stream);
  }

private:
  std::shared_ptr<pw_module> module;
  pw_function *function;
};

/// It tests false if compiling failed.
class Module {
public:
  explicit Module(std::string_view source, const char *name = nullptr,
                  unsigned flags = 0)
      : module(pw_compile(source.data(), source.size(), name, flags),
               pw_release) {}

  explicit operator bool() const { return module != nullptr; }

  Function lookup(const char *name = nullptr) const {
    return {module, module ? pw_lookup(module.get(), name) : nullptr};
  }

private:
  std::shared_ptr<pw_module> module;
};

} // namespace pw::api

#endif // PW_PW_HPP
