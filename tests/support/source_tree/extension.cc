#include <string>

extern "C" unsigned long greeting_length() { return std::string("hello").size(); }
