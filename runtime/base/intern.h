// Keeps one copy of each immutable object, so that equal ones have one address.
#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "runtime/base/fork_safe_mutex.h"

namespace lamina {

// Objects are equal if their `text` is. They are never freed, so reading one takes no lock.
template <typename T>
const T* Intern(const T& object) {
  static auto& mutex = *new ForkSafeMutex;
  static auto& table = *new std::unordered_map<std::string, T>;
  const std::scoped_lock lock(mutex);
  return &table.try_emplace(object.text, object).first->second;
}

}  // namespace lamina
