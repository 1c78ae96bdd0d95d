cmake_minimum_required(VERSION 3.18)
project(extension CXX)
add_library(extension SHARED extension.cc)
