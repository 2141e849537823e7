"""The spline engine: penalised fits to weighted rows, with the stiffness learnt from place to place."""
