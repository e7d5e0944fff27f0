// A concave penalty bends the L1 term of each coefficient or group, so that large ones are not shrunk.
//
// It lies below each of its tangents, which are weighted L1 terms. So a step that minimises with the tangent
// also lowers the objective (Zou and Li 2008), and the solvers see only convex problems.
#pragma once

namespace statblitz::optim {

/// lambda |b| becomes lambda^2 value(|b| / lambda). The slope falls from 1 at 0; gamma says how slowly.
struct Concavity {
    double (*value)(double u, double gamma) = nullptr;
    double (*slope)(double u, double gamma) = nullptr;
};

extern const Concavity mcp, scad;

}  // namespace statblitz::optim
