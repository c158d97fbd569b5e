// Splitting text into words, and their TF-IDF. python/scarecrow/tabular/text.py has their use, and
// has already split and case-folded whatever is not ASCII.
#include <cmath>
#include <string_view>
#include <unordered_map>

#include "bindings/engine.h"
#include "bindings/key_index.h"

namespace scarecrow::bindings {
namespace {

using Texts = std::vector<std::string_view>;

// Each byte in lower case, or 0 if it separates words.
constexpr auto folded = [] {
  std::array<unsigned char, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    if (byte >= 128 || (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z')) {
      table[byte] = byte;
    }
    if (byte >= 'A' && byte <= 'Z') table[byte] = byte - 'A' + 'a';
  }
  return table;
}();

char fold(char byte) { return static_cast<char>(folded[static_cast<unsigned char>(byte)]); }

// Calls `take(hash, word)`. A word is known by its 64-bit FNV-1a hash: among a million words, the
// chance of any collision is 3e-8.
template <class Take>
void for_each_word(std::string_view text, const Take& take) {
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t first = at;
    uint64_t hash = 0xcbf29ce484222325u;
    for (; at < text.size() && fold(text[at]); ++at) {
      hash = (hash ^ static_cast<unsigned char>(fold(text[at]))) * 0x100000001b3u;
    }
    if (at > first) take(static_cast<Index>(hash), text.substr(first, at - first));
  }
}

template <class Value>
py::array_t<Value> to_array(const std::vector<Value>& values) {
  return py::array_t<Value>(std::ssize(values), values.data());
}

// Returns the distinct words, and for each word in turn its row and its position among those.
py::tuple number_words(const Texts& texts) {
  std::unordered_map<Index, Index> number_of;
  std::vector<std::string> words;
  std::vector<Index> rows, numbers;
  for (Index row = 0; row < std::ssize(texts); ++row) {
    for_each_word(texts[row], [&](Index hash, std::string_view word) {
      const auto [found, is_new] = number_of.try_emplace(hash, words.size());
      if (is_new) std::ranges::transform(word, std::back_inserter(words.emplace_back()), fold);
      rows.push_back(row);
      numbers.push_back(found->second);
    });
  }
  return py::make_tuple(words, to_array(rows), to_array(numbers));
}

// See `Text` in tabular/text.py.
class Vocabulary {
 public:
  Vocabulary(const Texts& words, const RowArray& pairs, const FloatArray& idf)
      : word_count_(std::ssize(words)),
        words_(hashes_of(words)),
        pairs_({pairs.data(), static_cast<size_t>(pairs.size())}),
        idf_(idf.data(), idf.data() + idf.size()) {
    if (idf.size() != word_count_ + pairs.size()) throw py::value_error("Each term needs an IDF.");
  }

  // The three arrays of a CSR matrix [texts, terms].
  py::tuple tf_idf(const Texts& texts, int threads) const {
    constexpr Index text_work = 100'000;
    std::vector<std::vector<Term>> rows(texts.size());
    in_parallel(std::ssize(texts), text_work, threads, [&](Range part) {
      std::vector<Index> scratch;
      for (Index row = part.begin; row < part.end; ++row) rows[row] = terms_of(texts[row], scratch);
    });
    std::vector<float> values;
    std::vector<Index> terms, starts{0};
    for (const std::vector<Term>& row : rows) {
      for (const Term& term : row) {
        values.push_back(term.value);
        terms.push_back(term.number);
      }
      starts.push_back(std::ssize(terms));
    }
    return py::make_tuple(to_array(values), to_array(terms), to_array(starts));
  }

 private:
  struct Term {
    int32_t number;
    float value;
  };

  static std::vector<Index> hashes_of(const Texts& words) {
    std::vector<Index> hashes(words.size());
    for (size_t at = 0; at < words.size(); ++at) {
      for_each_word(words[at], [&](Index hash, std::string_view) { hashes[at] = hash; });
    }
    return hashes;
  }

  // In ascending order, and scaled to length one.
  std::vector<Term> terms_of(std::string_view text, std::vector<Index>& found) const {
    found.clear();
    for_each_word(text, [&](Index hash, std::string_view) { found.push_back(hash); });
    words_.find(found);
    const size_t words = found.size();
    for (size_t at = 1; at < words; ++at) {
      if (found[at - 1] < 0 || found[at] < 0) continue;
      found.push_back(found[at - 1] * word_count_ + found[at]);
    }
    const std::span pairs = std::span(found).subspan(words);
    pairs_.find(pairs);
    for (Index& pair : pairs) pair += pair < 0 ? 0 : word_count_;
    std::erase(found, -1);
    std::ranges::sort(found);

    std::vector<Term> terms;
    terms.reserve(found.size());
    double squares = 0;
    for (size_t first = 0, last = 0; first < found.size(); first = last) {
      while (last < found.size() && found[last] == found[first]) ++last;
      const float frequency = last - first > 1 ? 1 + std::log(static_cast<float>(last - first)) : 1;
      terms.push_back({static_cast<int32_t>(found[first]), frequency * idf_[found[first]]});
      squares += double{terms.back().value} * terms.back().value;
    }
    const auto inverse = static_cast<float>(1 / std::sqrt(squares));
    for (Term& term : terms) term.value *= inverse;
    return terms;
  }

  Index word_count_;
  KeyIndex words_, pairs_;
  std::vector<float> idf_;
};

}  // namespace

void bind_text(py::module_& module) {
  module.def("number_words", number_words);
  py::class_<Vocabulary>(module, "Vocabulary")
      .def(py::init<const Texts&, const RowArray&, const FloatArray&>())
      .def("tf_idf", &Vocabulary::tf_idf);
}

}  // namespace scarecrow::bindings
