# ansible-playbook -i inventory.yml playbook.yml -e josh_units_deb=/path/to/josh-units_VERSION_all.deb
- name: Run each host's sources with josh-units
  hosts: ingest
  become: true
  gather_facts: false
  vars:
    package: /var/cache/{{ josh_units_deb | basename }}
    wanted: "{{ josh_units_sources | map('regex_replace', '$', '.toml') | list }}"
    # The first line of each file that we deploy. Files without it are left alone.
    mark: "# Deployed by Ansible, which replaces or deletes this file"
  tasks:
    - name: Refuse a source that is on two hosts, since locks are per host
      ansible.builtin.assert:
        that: placed | length == placed | unique | length
        fail_msg: "A source is on more than one host: {{ placed | sort | join(', ') }}"
        quiet: true
      vars:
        placed: "{{ groups.ingest | map('extract', hostvars, 'josh_units_sources') | flatten }}"
      run_once: true

    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ josh_units_deb }}"
        dest: "{{ package }}"
        mode: "0600"

    - name: Install the package
      ansible.builtin.apt:
        deb: "{{ package }}"

    - name: List the files that are there
      ansible.builtin.find:
        paths: /etc/josh-units/conf.d
        patterns: "*.toml"
        get_checksum: true
      register: present

    - name: List those that we have deployed
      ansible.builtin.find:
        paths: /etc/josh-units/conf.d
        patterns: "*.toml"
        contains: "{{ mark }}$"
      register: deployed

    - name: Refuse to overwrite another file, unless it is the same as ours
      ansible.builtin.assert:
        that: >-
          item.path | basename not in wanted
          or item.path in deployed.files | map(attribute='path')
          or item.checksum == lookup('file', 'sources/' ~ item.path | basename, rstrip=false) | checksum
        fail_msg: "{{ item.path }} was not deployed by this playbook. Move it away, or rename ours."
        quiet: true
      loop: "{{ present.files }}"
      loop_control:
        label: "{{ item.path }}"

    - name: Copy this host's sources
      ansible.builtin.copy:
        content: "{{ mark }}\n{{ lookup('file', 'sources/' ~ item, rstrip=false) }}"
        dest: /etc/josh-units/conf.d/{{ item }}
        mode: "0600"
      loop: "{{ wanted }}"

    - name: Delete those that have left this host
      ansible.builtin.file:
        path: /etc/josh-units/conf.d/{{ item }}
        state: absent
      loop: "{{ deployed.files | map(attribute='path') | map('basename') | difference(wanted) }}"

    # Not a handler: it also mends units that have drifted, and finds newly discovered sources.
    - name: Make the timers match
      ansible.builtin.command:
        cmd: josh-units install --json {{ '--dry-run' if ansible_check_mode else '' }}
      check_mode: false
      register: install
      changed_when: install.rc == 0 and (install.stdout | from_json).changed
