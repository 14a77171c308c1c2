#include "graph/op.hpp"

#include "graph/deduce.hpp"

namespace ferrule {

ValueInfo ValueInfo::of(const Tensor& constant) {
  ValueInfo info{constant.get_element_type(), to_dims(constant.get_shape()), {}, constant};
  if (can_have_contents(info)) {
    const Tensor integers = convert(constant, element::i64);
    const int64_t* first = integers.data<int64_t>();
    info.contents.emplace(first, first + integers.get_size());
  }
  return info;
}

std::vector<ValueInfo> Op::as_list(ValueInfo info) {
  std::vector<ValueInfo> list;
  list.push_back(std::move(info));
  return list;
}

}  // namespace ferrule
