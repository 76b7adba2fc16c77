"""`ship --follow`: pipes and growing files, sent line by line."""
