"""craterlog"""
