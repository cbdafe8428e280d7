- insert:
    - id: llmd
      name: dsh-llmd
