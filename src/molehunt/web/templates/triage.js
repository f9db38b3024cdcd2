{% for name in ("queue", "shortcuts", "forms") %}
{% include name ~ ".js" %}

{% endfor %}
