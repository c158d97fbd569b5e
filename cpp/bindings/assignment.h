// What Python gives a run, on any device.
#pragma once

#include "bindings/engine.h"
#include "core/device.h"

namespace scarecrow::bindings {

using FactorArray = py::array_t<double, py::array::c_style>;

// Checked once, however many runs share it. Keeps alive the arrays that it borrows.
struct BorrowedSubset {
  // Inputs, targets, weights and row numbers; the last three may be None.
  using Arrays = std::tuple<py::object, py::object, py::object, std::optional<RowArray>>;

  explicit BorrowedSubset(Arrays borrowed) : arrays(std::move(borrowed)) {
    const auto& [inputs, targets, weights, rows] = arrays;
    view.data = data_of(inputs, targets, weights);
    view.selection = selection_of(view.data.inputs, rows);
  }

  const Arrays arrays;
  Subset view;
};

class Assignment {
 public:
  Assignment(Engine& engine, const Objective& objective, const Rule& rule,
             const RunSettings& settings, const BorrowedSubset& training,
             const BorrowedSubset* validation)
      : order{&engine.network.plan,
              objective,
              rule,
              settings,
              training.view,
              validation ? validation->view : Subset{}},
        engine_(engine) {}

  const Order order;
  Pause pause = Pause::time;  // the latest

 protected:
  // Returns the old array, which must outlive any use of the old factors.
  py::object replace_factors(Index first_step, const FactorArray& values) {
    if (values.ndim() != 2 || values.shape(1) * sizeof(double) != sizeof(StepFactors)) {
      throw py::value_error("Each step needs a factor for rate, decay, dropout and loss.");
    }
    factors_ = {first_step,
                {reinterpret_cast<const StepFactors*>(values.data()),
                 static_cast<size_t>(values.shape(0))}};
    return std::exchange(factor_array_, values);
  }

  // The progress, with the latest line of history or, before there is one, the scores so far.
  py::tuple status_of(const Progress& progress, std::span<const double> line) const {
    std::vector<double> scores(line.begin(), line.end());
    if (scores.empty() && progress.row > 0) {
      const Scorecard scorecard = order.objective.scorecard(*order.plan);
      scores.resize(scorecard.size());
      scorecard.write(progress.sums, progress.row, scores.data());
    }
    return py::make_tuple(progress, scores);
  }

  // Returns the next batch's row numbers and outputs, which `fill` writes.
  template <class Fill>
  py::tuple preview(const Progress& progress, const Fill& fill) const {
    const Index count = progress.batch(order.settings, order.training.selection.count).size();
    RowArray rows(count);
    FloatArray outputs({count, engine_.outputs()});
    fill(rows.mutable_data(), outputs.mutable_data());
    return py::make_tuple(rows, outputs);
  }

  Table gradient_of(const Progress& progress, const FloatArray& gradient) const {
    const Table table = table_of(gradient);
    if (table.rows != progress.batch(order.settings, order.training.selection.count).size() ||
        table.columns != engine_.outputs()) {
      throw py::value_error("The gradient's shape is not that of the batch's outputs.");
    }
    return table;
  }

  Engine& engine_;
  Factors factors_;

 private:
  py::object factor_array_;
};

// Both devices' sessions and populations have the same methods in Python. `Place` is the last
// argument of a session: the threads, or the device.
template <class Session, class Population, class Place>
void bind_runs(py::module_& module, const char* session, const char* population) {
  py::class_<Session>(module, session)
      .def(py::init<Engine&, const Objective&, const Rule&, const RunSettings&,
                    const BorrowedSubset&, const BorrowedSubset*, Place>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 6>(), py::keep_alive<1, 7>())
      .def_property_readonly("pause", [](const Session& self) { return self.pause; })
      .def("open", &Session::open)
      .def("close", &Session::close)
      .def("set_factors", &Session::set_factors)
      .def("advance", &Session::advance_alone)
      .def("status", &Session::status)
      .def("preview_batch", &Session::preview_batch)
      .def("give_gradient", &Session::give_gradient)
      .def("give_validation_loss", &Session::give_validation_loss);
  py::class_<Population>(module, population)
      .def(py::init<const std::vector<Session*>&, int>(), py::keep_alive<1, 2>())
      .def("advance", &Population::advance)
      .def("readmit", &Population::readmit)
      .def("steps_done", [](const Population& self) {
        Index steps = 0;
        for (const Session* member : self.sessions) steps += member->steps_done();
        return steps;
      });
}

}  // namespace scarecrow::bindings
