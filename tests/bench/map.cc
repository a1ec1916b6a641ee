// Lookups in gs_map beside std::unordered_map, taking turns. Half of them miss.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

extern "C" {
#include "base/map.h"
}

template <typename Key, typename Lookup>
static double nanoseconds(const std::vector<Key> &probes, Lookup lookup) {
  size_t rounds = 1000000 / probes.size() + 1, found = 0;
  auto start = std::chrono::steady_clock::now();
  for (size_t round = 0; round < rounds; round++)
    for (const Key &key : probes) found += lookup(key);
  std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  if (2 * found != rounds * probes.size()) std::abort();
  return elapsed.count() / double(rounds * probes.size());
}

static void put(gs_map *map, const std::string &key) { gs_map_put(map, key.c_str(), map); }
static void put(gs_map *map, uint64_t key) { gs_map_put_id(map, key, map); }
static bool has(const gs_map *map, const std::string &key) {
  return gs_map_get_bytes(map, key.data(), key.size());
}
static bool has(const gs_map *map, uint64_t key) { return gs_map_get_id(map, key); }

template <typename Key>
static void compare(const char *what, const std::vector<Key> &keys) {
  gs_map ours = {};
  std::unordered_map<Key, void *> theirs;
  for (size_t i = 0; i < keys.size(); i += 2) put(&ours, keys[i]), theirs[keys[i]] = &ours;
  std::vector<Key> order = keys;
  std::shuffle(order.begin(), order.end(), std::mt19937(0));
  const std::vector<Key> probes = order;  // copied, so that their bytes lie in the order of use
  std::vector<double> ratios(15);
  for (double &ratio : ratios)
    ratio = nanoseconds(probes, [&](const Key &key) { return theirs.find(key) != theirs.end(); }) /
            nanoseconds(probes, [&](const Key &key) { return has(&ours, key); });
  std::sort(ratios.begin(), ratios.end());
  double median = ratios[ratios.size() / 2];
  std::printf("  %-6zu %-51s%5.2fx  %s 1.5x\n", theirs.size(), what, median,
              median >= 1.5 ? "meets" : "MISSES");
  gs_map_free(&ours);
}

int main() {
  std::puts("hash map lookups, speed against std::unordered_map");
  std::mt19937_64 random(0);
  for (size_t count : {1000, 100000}) {
    std::vector<std::string> names;
    std::vector<uint64_t> ids;
    for (size_t i = 0; i < 2 * count; i++) {
      names.push_back("/encoder/layer." + std::to_string(i / 40) + "/attention/MatMul_" +
                      std::to_string(i % 40));
      ids.push_back(random());
    }
    compare("names", names);
    compare("random ids", ids);
  }
}
