#pragma once

#include <string>
#include <string_view>

#include "ferrule/element_type.hpp"

// Kernels are written in what OpenCL C 1.2 and CUDA C++ have in common: C99 with overloaded maths,
// `min` and `max`, INFINITY, NAN, `#pragma unroll`, and `float4` with .x, .y, .z and .w but no
// arithmetic. Each driver defines the rest:
//
//   i8, u8, i16, u16, i32, u32, i64, u64
//   KERNEL(x, y, z)         before the entry point, with its group's size
//   FUNCTION                before any other function
//   GLOBAL                  qualifies a pointer to the device's memory
//   LOCAL, IN_LOCAL         declares an array that a group shares; qualifies a pointer into one
//   ALIGNED                 after an array's name, for access as float4
//   POINTER(p), AT(p)       declares a parameter that is a DevicePointer; gives it as GLOBAL char*
//   GROUP(axis), THREAD(axis)   as int; the axis is a literal 0, 1 or 2
//   BARRIER()               for a group's threads and local memory
//   float_of_half(u16), half_of_float(float), float_of_bits(u32), bits_of_float(float)
//   claim(GLOBAL int*)      atomically turns 0 into 1, and tells whether it did
namespace ferrule::gpu {

/// Reals of 64 bits are missing because many GPUs lack them.
bool is_supported(element::Type type);

bool is_signed_integer(element::Type type);
/// The expressions for the ends of a type's range.
std::string greatest_of(element::Type type);
std::string least_of(element::Type type);

/// The type of an element in memory, and the type to compute with it in.
std::string_view storage_type(element::Type type);
std::string_view value_type(element::Type type);
/// The expressions that turn one into the other.
std::string from_storage(element::Type type, std::string_view stored);
std::string to_storage(element::Type type, std::string_view value);
/// For a value of one type that is to be kept as another: within the range of that.
std::string fitted(element::Type own, element::Type kept, std::string_view value);

/// Functions that any kernel may call.
extern const std::string_view kLibrary;

}  // namespace ferrule::gpu
