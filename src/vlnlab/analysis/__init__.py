"""What finished runs show: statistics, tables and figures."""
