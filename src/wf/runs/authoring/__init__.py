"""Operations for those who write workflows: dry runs, fixtures, graphs and a project's first files."""
