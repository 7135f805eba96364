"""How far an approximate solution is from the exact one."""
