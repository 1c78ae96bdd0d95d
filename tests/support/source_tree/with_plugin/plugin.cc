#include "dialect.h"

extern "C" __attribute__((visibility("default"))) const char *describe() {
  static std::string text = "a pass on " + mlir::triton::TritonDialect::name();
  return text.c_str();
}
