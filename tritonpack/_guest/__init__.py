"""Scripts run under another interpreter: Python 3.7+, and nothing imported from tritonpack."""
