title: Role that controls the tenant granted
name: m365-privileged-role-granted
level: critical
tags: [attack.t1098.003]
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Add member to role., Add member to role, Add eligible member to role., Add scoped
        member to role.]
    ModifiedProperties.Role.DisplayName|contains: [Global Administrator, Company Administrator, Privileged
        Role Administrator, Privileged Authentication Administrator, Partner Tier2 Support]
  # Privileged Identity Management repeats the grant whenever an eligible user activates their role.
  activation: {Actor.ID: MS-PIM, Operation|startswith: Add member}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not activation and not failed
molehunt:
  reason: granted the role {role} to {grantee}
  fields: {role: ModifiedProperties.Role.DisplayName, grantee: ObjectId}
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Administrator role granted to oneself or a guest
name: m365-role-granted-to-self-or-guest
level: critical
tags: [attack.t1098.003]
logsource: {product: m365, service: azureactivedirectory}
detection:
  grant:
    Operation: [Add member to role., Add member to role, Add eligible member to role., Add scoped
        member to role.]
    ModifiedProperties.Role.DisplayName|contains: Administrator
  grantee:
    - {ObjectId|fieldref: UserId}
    - {ObjectId|contains: '#EXT#'}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: grant and grantee and not failed
molehunt:
  reason: granted the role {role} to {grantee}, who is themselves or a guest
  fields: {role: ModifiedProperties.Role.DisplayName, grantee: ObjectId}
  observables: {grantee: user}
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Administrator role granted
name: m365-administrator-role-granted
level: high
tags: [attack.t1098.003]
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Add member to role., Add member to role, Add eligible member to role., Add scoped
        member to role.]
    ModifiedProperties.Role.DisplayName|contains: Administrator
  # Privileged Identity Management repeats the grant whenever an eligible user activates their role.
  activation: {Actor.ID: MS-PIM, Operation|startswith: Add member}
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not activation and not failed
molehunt:
  reason: granted the role {role} to {grantee}
  fields: {role: ModifiedProperties.Role.DisplayName, grantee: ObjectId}
  observables: {grantee: user}
  administrative: true
  next_step: Confirm that the grant was approved, and review what the grantee has done since.
---
title: Application permitted to control the tenant
name: m365-tenant-control-consented
level: critical
tags: [attack.t1098.003]
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Consent to application., Add delegated permission grant., Add app role assignment
        to service principal.]
    ModifiedProperties.newValue|contains: [RoleManagement.ReadWrite.Directory, AppRoleAssignment.ReadWrite.All,
      Application.ReadWrite.All, Domain.ReadWrite.All, full_access_as_app]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: granted {application} the permissions {scope}
  fields:
    application: [ModifiedProperties.ServicePrincipal.DisplayName, TargetName, ObjectId]
    scope: [ModifiedProperties.DelegatedPermissionGrant.Scope, ModifiedProperties.AppRole.Value, ModifiedProperties.ConsentAction.Permissions]
  defaults: {application: an application}
  observables: {application: application}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: Application permitted to read mail or files
name: m365-data-access-consented
level: high
tags: [attack.t1528]
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Consent to application., Add delegated permission grant., Add app role assignment
        to service principal.]
    ModifiedProperties.newValue|re: (?i)\b(Mail\.(Read|ReadWrite|Send)|MailboxSettings\.ReadWrite|(Files|Sites|Notes|Chat|ChannelMessage)\.(Read|ReadWrite|FullControl|Manage)\.All|(Directory|User|Group)\.ReadWrite\.All|(EWS|IMAP|POP|Directory)\.AccessAsUser)\b
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: granted {application} the permissions {scope}
  fields:
    application: [ModifiedProperties.ServicePrincipal.DisplayName, TargetName, ObjectId]
    scope: [ModifiedProperties.DelegatedPermissionGrant.Scope, ModifiedProperties.AppRole.Value, ModifiedProperties.ConsentAction.Permissions]
  defaults: {application: an application}
  observables: {application: application}
  next_step: Check the application's publisher and its activity, and revoke the grant if nobody approved
    it.
---
title: Credential or owner added to an application
name: m365-application-credential-added
level: high
tags: [attack.t1098.001]
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation|contains: [Add service principal credentials, Certificates and secrets management, Add
        owner to application, Add owner to service principal]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: 'changed who can act as {application}: {operation}'
  fields:
    application: [ModifiedProperties.ServicePrincipal.DisplayName, TargetName, ObjectId]
    operation: Operation
  defaults: {application: an application}
  observables: {application: application}
  next_step: Ask the owner whether they expect the credential, and revoke it if not.
---
title: Domain federation changed
name: m365-federation-changed
level: critical
tags: [attack.t1484.002]
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Set domain authentication., Set federation settings on domain.]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: changed the identity provider that the domain {item} trusts
  fields:
    item: [TargetName, ObjectId]
  observables: {item: resource}
  next_step: Confirm that the organisation controls the provider, and review the sign-ins that it
    has vouched for.
---
title: MFA disabled for a user
name: m365-mfa-disabled
level: high
tags: [attack.t1556.006]
logsource: {product: m365, service: azureactivedirectory}
detection:
  disabled:
    Operation: [Disable Strong Authentication., Disable Strong Authentication]
  cleared:
    Operation: [Update user.]
    ModifiedProperties.StrongAuthenticationRequirement: '[]'
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: (disabled or cleared) and not failed
molehunt:
  reason: disabled multi-factor authentication for {account}
  fields: {account: ObjectId}
  observables: {account: user}
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Another user's MFA method changed
name: m365-mfa-method-changed
level: medium
tags: [attack.t1098.005]
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation|startswith: [Admin registered security info, Admin deleted security info]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: changed the authentication methods of {account}
  fields: {account: ObjectId}
  observables: {account: user}
  administrative: true
  next_step: Confirm the change with its owner by another channel, and review the sign-ins that followed
    it.
---
title: Conditional Access policy deleted or disabled
name: m365-conditional-access-removed
level: high
tags: [attack.t1556.009]
logsource: {product: m365, service: azureactivedirectory}
detection:
  deleted:
    Operation|startswith: [Delete conditional access policy]
  disabled:
    Operation|startswith: [Update conditional access policy]
    ModifiedProperties.newValue|re: (?i)"state\W+disabled
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: (deleted or disabled) and not failed
molehunt:
  reason: deleted or disabled the Conditional Access policy {item}
  fields:
    item: [TargetName, ObjectId]
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Directory policy deleted
name: m365-policy-deleted
level: high
tags: [attack.t1556.009]
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Delete policy.]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: deleted the directory policy {item}
  fields:
    item: [TargetName, ObjectId]
  observables: {item: resource}
  next_step: Confirm that the change was approved, and check what left or was deleted while the control
    was off.
---
title: Advanced auditing removed from a licence
name: m365-audit-licence-removed
level: high
tags: [attack.t1562.008]
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Update user.]
    ModifiedProperties.AssignedLicense|re: DisabledPlans=\[[^\]]*M365_ADVANCED_AUDITING
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
molehunt:
  reason: removed advanced auditing from the licence of {account}
  fields: {account: ObjectId}
  observables: {account: user}
  next_step: Restore the logging, confirm that the change was approved, and review the account's other
    actions.
---
title: One record of "Accounts deleted in bulk"
name: m365-accounts-deleted-record
level: informational
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Delete user., Hard Delete user.]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
---
title: Accounts deleted in bulk
name: m365-accounts-deleted
level: critical
tags: [attack.t1531]
correlation:
  type: value_count
  rules: [m365-accounts-deleted-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 25, field: ObjectId}
molehunt:
  reason: deleted {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts deleted, disabled or reset in series"
name: m365-accounts-removed-record
level: informational
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Delete user., Disable account., Reset user password.]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
---
title: Accounts deleted, disabled or reset in series
name: m365-accounts-removed
level: high
tags: [attack.t1531]
correlation:
  type: value_count
  rules: [m365-accounts-removed-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 8, field: ObjectId}
molehunt:
  reason: deleted, disabled or reset the password of {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
---
title: One record of "Accounts created in bulk"
name: m365-accounts-created-record
level: informational
logsource: {product: m365, service: azureactivedirectory}
detection:
  selection:
    Operation: [Add user., Invite external user.]
  failed:
    ResultStatus: ['False', Failed, Failure]
  condition: selection and not failed
---
title: Accounts created in bulk
name: m365-accounts-created
level: high
tags: [attack.t1136.003]
correlation:
  type: value_count
  rules: [m365-accounts-created-record]
  group-by: [molehunt.user]
  timespan: 1h
  condition: {gte: 10, field: ObjectId}
molehunt:
  reason: created {value} account{s}
  next_step: Compare the accounts with the list of joiners and leavers, and undo what was not approved.
