#include <string>

namespace mlir::triton {
struct TritonDialect {
  static std::string name();
};
}
