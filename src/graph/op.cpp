#include "graph/op.hpp"

#include "graph/deduce.hpp"

namespace ferrule {

ValueInfo ValueInfo::of(const Tensor& constant) {
  ValueInfo info{constant.get_element_type(), to_dims(constant.get_shape()), {}, constant};
  if (can_have_contents(info)) info.contents = to_dims(to_vector<int64_t>(constant));
  return info;
}

std::vector<ValueInfo> Op::as_list(ValueInfo info) {
  std::vector<ValueInfo> list;
  list.push_back(std::move(info));
  return list;
}

}  // namespace ferrule
