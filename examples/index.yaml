indexes:

- kind: Greeting
  properties:
  - name: book
  - name: date
    direction: desc

- kind: Greeting
  ancestor: yes
  properties:
  - name: date
    direction: desc

- kind: Task
  properties:
  - name: list
  - name: created
    direction: desc

- kind: Task
  ancestor: yes
  properties:
  - name: created
    direction: desc
