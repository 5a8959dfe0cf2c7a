#pragma once

#include <deal.II/base/quadrature_lib.h>
#include <deal.II/dofs/dof_handler.h>
#include <deal.II/dofs/dof_tools.h>
#include <deal.II/fe/fe_q.h>
#include <deal.II/fe/mapping_q1.h>
#include <deal.II/grid/grid_generator.h>
#include <deal.II/grid/tria.h>
#include <deal.II/lac/precondition.h>
#include <deal.II/lac/solver_cg.h>
#include <deal.II/lac/sparse_matrix.h>
#include <deal.II/numerics/matrix_tools.h>

/// Bilinear elements on a square with no flux through its sides. Nothing here knows odegraft.
struct Square {
  using Vector = dealii::Vector<double>;

  Square(unsigned int cells, double side) {
    dealii::GridGenerator::subdivided_hyper_cube(mesh, cells, 0, side);
    dofs.distribute_dofs(element);
    points.resize(dofs.n_dofs());
    dealii::DoFTools::map_dofs_to_support_points(dealii::MappingQ1<2>(), dofs, points);
    pattern.reinit(dofs.n_dofs(), dofs.n_dofs(), 9);
    dealii::DoFTools::make_sparsity_pattern(dofs, pattern);
    pattern.compress();
    mass.reinit(pattern);
    stiffness.reinit(pattern);
    dealii::MatrixCreator::create_mass_matrix(dofs, dealii::QTrapezoid<2>(), mass);  // Diagonal.
    dealii::MatrixCreator::create_laplace_matrix(dofs, dealii::QGauss<2>(2), stiffness);
  }

  /// The Laplacian, -M^-1 K y.
  [[nodiscard]] Vector laplacian(const Vector& y) const {
    Vector result(y.size());
    stiffness.vmult(result, y);
    for (unsigned int i = 0; i < y.size(); ++i) result[i] /= -mass.diag_element(i);
    return result;
  }

  /// (I - tau laplacian)^-1 y, which is also a backward Euler step.
  [[nodiscard]] Vector smoothed(double tau, const Vector& y) const {
    dealii::SparseMatrix<double> matrix(pattern);
    matrix.copy_from(mass);
    matrix.add(tau, stiffness);
    Vector load(y.size());
    mass.vmult(load, y);
    Vector result = y;
    dealii::SolverControl control(1000, 1e-10 * load.l2_norm());
    dealii::SolverCG<Vector>(control).solve(matrix, result, load, dealii::PreconditionIdentity());
    return result;
  }

  dealii::Triangulation<2> mesh;
  dealii::FE_Q<2> element{1};
  dealii::DoFHandler<2> dofs{mesh};
  std::vector<dealii::Point<2>> points;
  dealii::SparsityPattern pattern;
  dealii::SparseMatrix<double> mass, stiffness;
};
