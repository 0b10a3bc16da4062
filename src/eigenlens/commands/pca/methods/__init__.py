"""What ``--method`` chooses among. Each module has ``run(request)``, which gives a ``Fit``."""
